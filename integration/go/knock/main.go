// Plays the impostor in the test cluster: tries every TCP port of one pod, posts a review to each that
// is open, and prints what answered.
package main

import (
	"crypto/tls"
	"encoding/json"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"
)

const workers = 64

// answer is the status and body from a port, over TLS or else plain HTTP.
func answer(address, path, review string) string {
	client := http.Client{
		Timeout:   5 * time.Second,
		Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}},
	}
	for _, scheme := range []string{"https://", "http://"} {
		if response, err := client.Post(scheme+address+path, "application/json", strings.NewReader(review)); err == nil {
			defer response.Body.Close()
			body, _ := io.ReadAll(response.Body)
			return response.Status + " " + string(body)
		}
	}
	return "no answer"
}

func main() {
	ip, path, review := os.Args[1], os.Args[2], os.Args[3]
	if !net.ParseIP(ip).IsPrivate() {
		log.Fatal("this is only for pods of the test cluster")
	}
	var lock sync.Mutex
	var all sync.WaitGroup
	answers := map[int]string{}
	for first := 1; first <= workers; first++ {
		all.Go(func() {
			for port := first; port <= 65535; port += workers {
				address := net.JoinHostPort(ip, strconv.Itoa(port))
				if connection, err := net.DialTimeout("tcp", address, 3*time.Second); err == nil {
					connection.Close()
					text := answer(address, path, review)
					lock.Lock()
					answers[port] = text
					lock.Unlock()
				}
			}
		})
	}
	all.Wait()
	if err := json.NewEncoder(os.Stdout).Encode(answers); err != nil {
		log.Fatal(err)
	}
}

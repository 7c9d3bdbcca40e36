// Makes the calls that stdin lists with Go's HTTP client, which is the API server's, and prints
// what it made of each answer. Every call has a connection of its own, and no redirect is followed.
package main

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"io"
	"log"
	"net/http"
	"os"
	"strconv"
	"strings"
	"time"
)

type job struct {
	CA, ServerName, Body string
	Calls                []call
}

type call struct{ URL, Token string }

type result struct {
	Status int `json:"status"`
	// Quoted, so that bytes outside UTF-8 survive JSON.
	Body     string `json:"body"`
	Error    string `json:"error,omitempty"`
	TimedOut bool   `json:"timedOut"`
}

func (j job) fetch(c call) (int, []byte, error) {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(j.CA))
	transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots, ServerName: j.ServerName}}
	defer transport.CloseIdleConnections()
	client := http.Client{
		Transport:     transport,
		Timeout:       20 * time.Second,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	request, err := http.NewRequest(http.MethodPost, c.URL, strings.NewReader(j.Body))
	if err != nil {
		log.Fatal(err)
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Authorization", "Bearer "+c.Token)
	response, err := client.Do(request)
	if err != nil {
		return 0, nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return response.StatusCode, body, err
}

func main() {
	var j job
	if err := json.NewDecoder(os.Stdin).Decode(&j); err != nil {
		log.Fatal(err)
	}
	results := make([]result, len(j.Calls))
	for i, c := range j.Calls {
		status, body, err := j.fetch(c)
		results[i] = result{Status: status, Body: strconv.QuoteToASCII(string(body)), TimedOut: os.IsTimeout(err)}
		if err != nil {
			results[i].Error = err.Error()
		}
	}
	if err := json.NewEncoder(os.Stdout).Encode(results); err != nil {
		log.Fatal(err)
	}
}

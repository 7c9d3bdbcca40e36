// What a Go sidecar would do: verify the token with go-oidc, decode the review, compare the group, forward.
package main

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"flag"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"

	"github.com/coreos/go-oidc/v3/oidc"
	admissionv1 "k8s.io/api/admission/v1"
)

type claims struct {
	Kubernetes struct {
		Attestations map[string][]string `json:"attestations"`
	} `json:"kubernetes.io"`
}

func guard(verifier *oidc.IDTokenVerifier, next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var attested claims
		token, err := verifier.Verify(r.Context(), strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "))
		if err != nil || token.Claims(&attested) != nil {
			http.Error(w, "unauthorized", http.StatusUnauthorized)
			return
		}
		var review admissionv1.AdmissionReview
		groups := attested.Kubernetes.Attestations["admissionReviewAPIGroups"]
		body, err := io.ReadAll(r.Body)
		if err != nil || json.Unmarshal(body, &review) != nil || review.Request == nil ||
			!(slices.Contains(groups, "*") || slices.Contains(groups, review.Request.Resource.Group)) {
			http.Error(w, "forbidden", http.StatusForbidden)
			return
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		r.Header.Del("Authorization")
		r.Header.Set("X-Webhook-Auth-Subject", token.Subject)
		next.ServeHTTP(w, r)
	}
}

func main() {
	listen, upstream := flag.String("listen", "", ""), flag.String("upstream", "", "")
	issuer, audience, directory := flag.String("issuer", "", ""), flag.String("audience", "", ""), flag.String("dir", "", "")
	flag.Parse()
	provider, err := oidc.NewProvider(context.Background(), *issuer)
	if err != nil {
		log.Fatal(err)
	}
	target, err := url.Parse(*upstream)
	if err != nil {
		log.Fatal(err)
	}
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport = &http.Transport{MaxIdleConnsPerHost: 32, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}
	handler := guard(provider.Verifier(&oidc.Config{ClientID: *audience}), proxy)
	// The load generator would resume sessions, which the API server never does.
	server := http.Server{Addr: *listen, Handler: handler, TLSConfig: &tls.Config{SessionTicketsDisabled: true}}
	log.Fatal(server.ListenAndServeTLS(*directory+"/tls.crt", *directory+"/tls.key"))
}

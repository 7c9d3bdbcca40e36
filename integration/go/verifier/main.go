// A webhook that allows everything, behind the token verifier that Kubernetes ships.
package main

import (
	"context"
	"flag"
	"log"
	"net/http"

	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/client-go/rest"
	"k8s.io/component-helpers/auth/admission"
)

func allow(context.Context, *admissionv1.AdmissionRequest) *admissionv1.AdmissionResponse {
	return &admissionv1.AdmissionResponse{Allowed: true}
}

func main() {
	listen := flag.String("listen", "127.0.0.1:9443", "the address to serve HTTPS on")
	certFile := flag.String("cert-file", "tls.crt", "the serving certificate")
	keyFile := flag.String("key-file", "tls.key", "its key")
	issuer := flag.String("issuer", "", "the issuer's URL, for OIDC discovery")
	caFile := flag.String("ca-file", "ca.crt", "the CA of the issuer's certificate")
	audience := flag.String("audience", "", "the audience that tokens must have")
	flag.Parse()

	client, err := rest.HTTPClientFor(&rest.Config{TLSClientConfig: rest.TLSClientConfig{CAFile: *caFile}})
	if err != nil {
		log.Fatal(err)
	}
	handler, err := admission.WithTokenVerification(context.Background(), allow,
		admission.WithIssuer(*issuer, *audience, client, nil))
	if err != nil {
		log.Fatal(err)
	}
	log.Fatal(http.ListenAndServeTLS(*listen, *certFile, *keyFile, handler))
}

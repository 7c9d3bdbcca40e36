// A controller-runtime webhook, as kubebuilder scaffolds one: it listens on every address, and knows
// nothing of the proxy. It reports what it was sent in warnings, which kubectl prints.
package main

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"strconv"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/util/cert"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
	"sigs.k8s.io/controller-runtime/pkg/manager/signals"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

type headersKey struct{}

func withHeaders(handler admission.HandlerFunc) *admission.Webhook {
	return &admission.Webhook{
		Handler: handler,
		WithContextFunc: func(ctx context.Context, r *http.Request) context.Context {
			return context.WithValue(ctx, headersKey{}, r.Header)
		},
	}
}

func header(ctx context.Context, name string) string {
	return ctx.Value(headersKey{}).(http.Header).Get(name)
}

func validate(ctx context.Context, req admission.Request) admission.Response {
	if req.Name == "forbidden" {
		return admission.Denied("go: that name is forbidden")
	}
	if token := os.Getenv("TEST_TOKEN"); token != "" && header(ctx, "Authorization") != "Bearer "+token {
		return admission.Denied("go: that is not my token")
	}
	return admission.Allowed("").WithWarnings(fmt.Sprintf("go saw %s %s from %s %s by %s, authorization=%q",
		req.Operation, req.Kind.Kind,
		header(ctx, "X-Webhook-Auth-Status"), header(ctx, "X-Webhook-Auth-Subject"), header(ctx, "X-Webhook-Auth-Credential"),
		header(ctx, "Authorization")))
}

func mutate(ctx context.Context, req admission.Request) admission.Response {
	var object unstructured.Unstructured
	if err := json.Unmarshal(req.Object.Raw, &object); err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	if err := unstructured.SetNestedField(object.Object, header(ctx, "X-Webhook-Auth-Configuration"),
		"metadata", "annotations", "mutated-through"); err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	mutated, err := json.Marshal(&object)
	if err != nil {
		return admission.Errored(http.StatusInternalServerError, err)
	}
	return admission.PatchResponseFromRaw(req.Object.Raw, mutated)
}

// serveFromMemory keeps the leaf where no sidecar can mount it, as cert-manager does.
func serveFromMemory(config *tls.Config) {
	certificatePEM, keyPEM, err := cert.GenerateSelfSignedCertKey("localhost", nil, nil)
	if err != nil {
		log.Fatal(err)
	}
	pair, err := tls.X509KeyPair(certificatePEM, keyPEM)
	config.GetCertificate = func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return &pair, err }
}

func main() {
	var options webhook.Options
	flag.IntVar(&options.Port, "webhook-port", 9443, "the port, on every address")
	flag.StringVar(&options.CertDir, "webhook-cert-path", "/certs", "the directory with tls.crt and tls.key, or empty for none")
	patched := flag.String("patch-ca-bundle", "", "the name of a validating configuration whose caBundle it keeps current")
	written := flag.String("write-configuration", "", "a validating configuration, as JSON, that it keeps writing")
	drain := drain{signal: signals.SetupSignalHandler()}
	flag.DurationVar(&drain.period, "drain", 0, "how long it goes on serving after SIGTERM")
	// One setting under two names, for a chart whose next version renames it.
	var address string
	flag.StringVar(&address, "listen", "", "HOST:PORT, in place of --webhook-port")
	flag.StringVar(&address, "bind-address", "", "the same as --listen")
	flag.Parse()
	// Not a flag, so that `inject` meets a webhook that cannot be moved to loopback.
	options.Host = os.Getenv("TEST_HOST")
	if host, port, err := net.SplitHostPort(address); err == nil {
		options.Host = host
		if options.Port, err = strconv.Atoi(port); err != nil {
			log.Fatal(err)
		}
	}
	if options.CertDir == "" {
		options.TLSOpts = append(options.TLSOpts, serveFromMemory)
	}
	ctrllog.SetLogger(zap.New())

	if *patched != "" {
		go keepRegistering(patchCABundle(*patched))
	}
	if *written != "" {
		go keepRegistering(writeConfiguration(*written))
	}

	server := webhook.NewServer(options)
	server.Register("/validate", drain.serving(withHeaders(validate)))
	server.Register("/v2/validate", drain.serving(withHeaders(validate)))
	server.Register("/mutate", drain.serving(withHeaders(mutate)))
	server.Register("/convert", drain.serving(conversionHandler()))
	if err := server.Start(drain.over()); err != nil {
		log.Fatal(err)
	}
}

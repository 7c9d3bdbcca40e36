package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
)

var (
	secrets        = schema.GroupVersionResource{Version: "v1", Resource: "secrets"}
	configurations = schema.GroupVersionResource{Group: "admissionregistration.k8s.io", Version: "v1", Resource: "validatingwebhookconfigurations"}
)

// A registration puts a base64 caBundle into the webhook's own configuration.
type registration func(ctx context.Context, client dynamic.ResourceInterface, caBundle string) error

// keepRegistering registers `ca.crt` from the Secret `hook-tls`, once a second.
func keepRegistering(register registration) {
	config, err := rest.InClusterConfig()
	if err != nil {
		log.Fatal(err)
	}
	ctx, client := context.Background(), dynamic.NewForConfigOrDie(config)
	for range time.Tick(time.Second) {
		secret, err := client.Resource(secrets).Namespace(os.Getenv("POD_NAMESPACE")).Get(ctx, "hook-tls", metav1.GetOptions{})
		if err == nil {
			caBundle, _, _ := unstructured.NestedString(secret.Object, "data", "ca.crt")
			err = register(ctx, client.Resource(configurations), caBundle)
		}
		if err != nil {
			log.Print(err)
		}
	}
}

// patchCABundle touches nothing but the caBundle, as Gatekeeper does.
func patchCABundle(name string) registration {
	return func(ctx context.Context, client dynamic.ResourceInterface, caBundle string) error {
		patch := fmt.Appendf(nil, `[{"op": "add", "path": "/webhooks/0/clientConfig/caBundle", "value": %q}]`, caBundle)
		_, err := client.Patch(ctx, name, types.JSONPatchType, patch, metav1.PatchOptions{})
		return err
	}
}

// writeConfiguration replaces the whole configuration, and so undoes any edit, as Kyverno does.
func writeConfiguration(manifest string) registration {
	return func(ctx context.Context, client dynamic.ResourceInterface, caBundle string) error {
		var wanted unstructured.Unstructured
		if err := wanted.UnmarshalJSON([]byte(manifest)); err != nil {
			return err
		}
		for _, hook := range wanted.Object["webhooks"].([]any) {
			if err := unstructured.SetNestedField(hook.(map[string]any), caBundle, "clientConfig", "caBundle"); err != nil {
				return err
			}
		}
		current, err := client.Get(ctx, wanted.GetName(), metav1.GetOptions{})
		if errors.IsNotFound(err) {
			_, err = client.Create(ctx, &wanted, metav1.CreateOptions{})
		} else if err == nil {
			wanted.SetResourceVersion(current.GetResourceVersion())
			_, err = client.Update(ctx, &wanted, metav1.UpdateOptions{})
		}
		return err
	}
}

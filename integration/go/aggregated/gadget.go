package main

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/kube-openapi/pkg/common"
	"k8s.io/kube-openapi/pkg/validation/spec"
)

const gadgetModel = "com.example.aggregated.v1.Gadget"

// Gadget has nothing but a name.
type Gadget struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`
}

func (g *Gadget) DeepCopyObject() runtime.Object {
	return &Gadget{TypeMeta: g.TypeMeta, ObjectMeta: *g.ObjectMeta.DeepCopy()}
}

func (Gadget) OpenAPIModelName() string { return gadgetModel }

// definitions gives the schema that the server needs to track managed fields.
func definitions(common.ReferenceCallback) map[string]common.OpenAPIDefinition {
	anyObject := spec.Schema{SchemaProps: spec.SchemaProps{Type: []string{"object"}}}
	anyObject.AddExtension("x-kubernetes-preserve-unknown-fields", true)
	return map[string]common.OpenAPIDefinition{gadgetModel: {Schema: anyObject}}
}

// gadgets admits what is created, and stores nothing.
type gadgets struct{}

func (gadgets) New() runtime.Object     { return &Gadget{} }
func (gadgets) Destroy()                {}
func (gadgets) NamespaceScoped() bool   { return false }
func (gadgets) GetSingularName() string { return "gadget" }

func (gadgets) Create(ctx context.Context, gadget runtime.Object, validate rest.ValidateObjectFunc, _ *metav1.CreateOptions) (runtime.Object, error) {
	if err := validate(ctx, gadget); err != nil {
		return nil, err
	}
	return gadget, nil
}

package main

import (
	"net/http"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/conversion"
	conversionwebhook "sigs.k8s.io/controller-runtime/pkg/webhook/conversion"
)

// A Widget has a `size` in v1, which v2 calls `length`.
type widgetV1 struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Size              int `json:"size"`
}

type widgetV2 struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Length            int `json:"length"`
}

func (w *widgetV1) Hub() {}

func (w *widgetV1) DeepCopyObject() runtime.Object {
	return &widgetV1{w.TypeMeta, *w.DeepCopy(), w.Size}
}

func (w *widgetV2) DeepCopyObject() runtime.Object {
	return &widgetV2{w.TypeMeta, *w.DeepCopy(), w.Length}
}

func (w *widgetV2) ConvertTo(hub conversion.Hub) error {
	v1 := hub.(*widgetV1)
	v1.ObjectMeta, v1.Size = w.ObjectMeta, w.Length
	return nil
}

func (w *widgetV2) ConvertFrom(hub conversion.Hub) error {
	v1 := hub.(*widgetV1)
	w.ObjectMeta, w.Length = v1.ObjectMeta, v1.Size
	return nil
}

func conversionHandler() http.Handler {
	scheme := runtime.NewScheme()
	scheme.AddKnownTypeWithName(schema.GroupVersionKind{Group: "example.com", Version: "v1", Kind: "Widget"}, &widgetV1{})
	scheme.AddKnownTypeWithName(schema.GroupVersionKind{Group: "example.com", Version: "v2", Kind: "Widget"}, &widgetV2{})
	return conversionwebhook.NewWebhookHandler(scheme, conversionwebhook.NewRegistry())
}

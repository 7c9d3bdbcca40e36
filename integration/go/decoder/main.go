// Answers each body with the API groups that Go's decoders find in it: the three ways in which Go
// webhooks read an AdmissionReview. A decoder that fails is left out. At /fields, it answers as fields.go says.
package main

import (
	"bytes"
	"encoding/json"
	"io"
	"log"
	"net/http"
	"os"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
)

var decoders = map[string]func([]byte, *admissionv1.AdmissionReview) error{
	"json.Unmarshal": func(body []byte, review *admissionv1.AdmissionReview) error {
		return json.Unmarshal(body, review)
	},
	"json.Decoder": func(body []byte, review *admissionv1.AdmissionReview) error {
		return json.NewDecoder(bytes.NewReader(body)).Decode(review)
	},
	"apimachinery": func(body []byte, review *admissionv1.AdmissionReview) error {
		_, _, err := serializer.NewCodecFactory(runtime.NewScheme()).UniversalDeserializer().Decode(body, nil, review)
		return err
	},
}

func groups(request *admissionv1.AdmissionRequest) []string {
	found := []string{request.Resource.Group, request.Kind.Group}
	if request.RequestResource != nil {
		found = append(found, request.RequestResource.Group)
	}
	if request.RequestKind != nil {
		found = append(found, request.RequestKind.Group)
	}
	for _, raw := range [][]byte{request.Object.Raw, request.OldObject.Raw} {
		var object metav1.TypeMeta
		if json.Unmarshal(raw, &object) == nil {
			found = append(found, object.GroupVersionKind().Group)
		}
	}
	return found
}

func answer(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	found := map[string][]string{}
	for name, decode := range decoders {
		var review admissionv1.AdmissionReview
		if decode(body, &review) == nil && review.Request != nil {
			found[name] = groups(review.Request)
		}
	}
	_ = json.NewEncoder(w).Encode(found)
}

func main() {
	http.HandleFunc("/", answer)
	http.HandleFunc("/fields", answerFields)
	log.Fatal(http.ListenAndServe(os.Args[1], nil))
}

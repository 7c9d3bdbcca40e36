package main

import (
	"encoding/json"
	"io"
	"net/http"
)

type name struct{ Group, Version, Kind, Resource string }

type object struct{ APIVersion, Kind string }

// review has only the fields that the proxy compares, so that no other can fail its decoding.
type review struct {
	APIVersion string
	Request    struct {
		UID, SubResource, RequestSubResource         string
		Kind, Resource, RequestKind, RequestResource *name
		Object, OldObject                            *object
	}
}

func fields(body []byte) []string {
	var decoded review
	if json.Unmarshal(body, &decoded) != nil {
		return nil
	}
	request := decoded.Request
	found := []string{decoded.APIVersion, request.UID, request.SubResource, request.RequestSubResource}
	for _, n := range []*name{request.Kind, request.Resource, request.RequestKind, request.RequestResource} {
		if n != nil {
			found = append(found, n.Group, n.Version, n.Kind, n.Resource)
		}
	}
	for _, o := range []*object{request.Object, request.OldObject} {
		if o != nil {
			found = append(found, o.APIVersion, o.Kind)
		}
	}
	return found
}

// answerFields says whether the body is JSON, and what Go finds in the fields that the proxy compares.
func answerFields(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	_ = json.NewEncoder(w).Encode(map[string]any{"valid": json.Valid(body), "fields": fields(body)})
}

package system

answer(response) := {
	"apiVersion": input.apiVersion,
	"kind": "AdmissionReview",
	"response": object.union({"uid": input.request.uid}, response),
}

main := answer({"allowed": false, "status": {"message": "opa: that name is forbidden"}}) if {
	input.request.name == "forbidden"
} else := answer({"allowed": true, "warnings": [sprintf("opa saw %s", [input.apiVersion])]})

mutate := answer({
	"allowed": true,
	"patchType": "JSONPatch",
	"patch": base64.encode(json.marshal([{"op": "add", "path": "/metadata/annotations", "value": {"mutated-through": "opa"}}])),
})

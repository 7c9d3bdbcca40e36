// An aggregated API server on k8s.io/apiserver, with that library's flags and admission plugins.
// It serves gadgets.aggregated.example.com.
package main

import (
	"context"
	"log"

	"github.com/spf13/pflag"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apiserver/pkg/endpoints/openapi"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/server/options"
	"k8s.io/apiserver/pkg/util/compatibility"
)

var groupVersion = schema.GroupVersion{Group: "aggregated.example.com", Version: "v1"}

func newScheme() *runtime.Scheme {
	scheme := runtime.NewScheme()
	scheme.AddKnownTypes(groupVersion, &Gadget{})
	scheme.AddKnownTypes(schema.GroupVersion{Group: groupVersion.Group, Version: runtime.APIVersionInternal}, &Gadget{})
	metav1.AddToGroupVersion(scheme, groupVersion)
	metav1.AddToGroupVersion(scheme, schema.GroupVersion{Version: "v1"})
	return scheme
}

func run() error {
	scheme := newScheme()
	codecs := serializer.NewCodecFactory(scheme)
	settings := options.NewRecommendedOptions("", nil)
	settings.Etcd = nil
	settings.AddFlags(pflag.CommandLine)
	pflag.Parse()

	config := server.NewRecommendedConfig(codecs)
	config.EffectiveVersion = compatibility.DefaultBuildEffectiveVersion()
	config.OpenAPIV3Config = server.DefaultOpenAPIV3Config(definitions, openapi.NewDefinitionNamer(scheme))
	config.SkipOpenAPIInstallation = true
	if err := settings.ApplyTo(config); err != nil {
		return err
	}
	apiServer, err := config.Complete().New("aggregated", server.NewEmptyDelegate())
	if err != nil {
		return err
	}

	group := server.NewDefaultAPIGroupInfo(groupVersion.Group, scheme, metav1.ParameterCodec, codecs)
	group.PrioritizedVersions = []schema.GroupVersion{groupVersion}
	group.VersionedResourcesStorageMap[groupVersion.Version] = map[string]rest.Storage{"gadgets": gadgets{}}
	if err := apiServer.InstallAPIGroup(&group); err != nil {
		return err
	}
	return apiServer.PrepareRun().RunWithContext(context.Background())
}

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

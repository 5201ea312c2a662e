// Package kubernetes holds manifests, and tests that need no cluster.
package kubernetes

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"gopkg.in/yaml.v3"

	"github.com/egress-pep/egress-pep/internal/proxy/config"
)

type manifest struct {
	namespaces []object[struct{}]
	configMaps []configMap
	services   []object[service]
	policies   []object[networkPolicy]
	claims     []object[claim]
	sets       []object[statefulSet]
	pods       []object[pod]
}

func decodeInto[T any](list *[]T, document string) error {
	var value T
	decoder := yaml.NewDecoder(strings.NewReader(document))
	decoder.KnownFields(true)
	err := decoder.Decode(&value)
	*list = append(*list, value)
	return err
}

func read(t *testing.T, file string) (m manifest) {
	t.Helper()
	content, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	for document := range strings.SplitSeq(string(content), "\n---\n") {
		var head object[yaml.Node]
		if err := yaml.Unmarshal([]byte(document), &head); err != nil {
			t.Fatalf("%s: %v", file, err)
		}
		switch kind := head.APIVersion + " " + head.Kind; kind {
		case "v1 Namespace":
			err = decodeInto(&m.namespaces, document)
		case "v1 ConfigMap":
			err = decodeInto(&m.configMaps, document)
		case "v1 Service":
			err = decodeInto(&m.services, document)
		case "networking.k8s.io/v1 NetworkPolicy":
			err = decodeInto(&m.policies, document)
		case "v1 PersistentVolumeClaim":
			err = decodeInto(&m.claims, document)
		case "apps/v1 StatefulSet":
			err = decodeInto(&m.sets, document)
		case "v1 Pod":
			err = decodeInto(&m.pods, document)
		default:
			err = fmt.Errorf("unknown kind %q", kind)
		}
		if err != nil {
			t.Fatalf("%s: %v", file, err)
		}
	}
	return m
}

func same[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

func (c container) variable(name string) string {
	for _, variable := range c.Env {
		if variable.Name == name {
			return variable.Value
		}
	}
	return ""
}

// volumeOf names the volume that a file is on, and says whether it can be written.
func (c container) volumeOf(file string) string {
	for _, mount := range c.Mounts {
		if strings.HasPrefix(file, mount.Path+"/") && mount.ReadOnly {
			return mount.Name + ", read-only"
		} else if strings.HasPrefix(file, mount.Path+"/") {
			return mount.Name
		}
	}
	return ""
}

func TestEveryPodIsRestricted(t *testing.T) {
	files, _ := filepath.Glob("*.yaml")
	var pods []pod
	for _, file := range files {
		m := read(t, file)
		for _, p := range m.pods {
			pods = append(pods, p.Spec)
		}
		for _, set := range m.sets {
			pods = append(pods, set.Spec.Template.Spec)
		}
	}
	same(t, "pods", len(pods), 3)
	for _, p := range pods {
		same(t, "the API token", p.MountsToken, new(false))
		same(t, "non-root", p.Security.NonRoot && p.Security.User != 0, true)
		same(t, "seccomp", p.Security.Seccomp.Type, "RuntimeDefault")
		for _, c := range p.Containers {
			same(t, "escalation", c.Security.Escalates, new(false))
			same(t, "capabilities", c.Security.Capabilities.Drop, []string{"ALL"})
		}
	}
}

func TestAgentsReachTheProxyPortAlone(t *testing.T) {
	network, agent := read(t, "network.yaml"), read(t, "agent.yaml").pods[0]
	for _, namespace := range network.namespaces {
		same(t, "pod security", namespace.Metadata.Labels["pod-security.kubernetes.io/enforce"], "restricted")
	}
	gateway, out, in := network.services[0], network.policies[0], network.policies[1]
	inNamespace := func(name string) selector { return selector{labels{"kubernetes.io/metadata.name": name}} }
	proxyPort := []policyPort{{"TCP", gateway.Spec.Ports[0].TargetPort}}

	same(t, "the policy's namespace", out.Metadata.Namespace, agent.Metadata.Namespace)
	same(t, "it holds every pod", out.Spec.Pods, selector{})
	same(t, "it holds both ways", out.Spec.Types, []string{"Ingress", "Egress"})
	same(t, "its rules", []int{len(out.Spec.Ingress), len(out.Spec.Egress)}, []int{0, 1})
	same(t, "where to", out.Spec.Egress[0].To, []peer{{inNamespace(gateway.Metadata.Namespace), selector{gateway.Spec.Selector}}})
	same(t, "on which port", out.Spec.Egress[0].Ports, proxyPort)
	same(t, "the gateway's policy holds", in.Spec.Pods.MatchLabels, gateway.Spec.Selector)
	same(t, "where from", in.Spec.Ingress[0].From, []peer{{Namespace: inNamespace(agent.Metadata.Namespace)}})
	same(t, "to which port", in.Spec.Ingress[0].Ports, proxyPort)
	same(t, "the agent's DNS", agent.Spec.DNSPolicy, "None")
}

func TestEachGatewayLoadsItsConfigAndFindsItsFiles(t *testing.T) {
	front := read(t, "network.yaml").services[0].Spec
	for file, keysOn := range map[string]string{"gateway.yaml": "state", "fleet.yaml": "keys"} {
		t.Run(file, func(t *testing.T) {
			m := read(t, file)
			set := m.sets[0].Spec
			gateway := set.Template.Spec.Containers[0]
			configFile, stateDir := gateway.variable("EGRESS_PEP_CONFIG"), gateway.variable("EGRESS_PEP_STATE_DIR")
			content := m.configMaps[0].Data[path.Base(configFile)]
			loaded, err := config.Parse(configFile, []byte(content))
			if err != nil {
				t.Fatal(err)
			}
			same(t, "the proxy", loaded.Listen.Proxy, fmt.Sprint("0.0.0.0:", front.Ports[0].TargetPort))
			same(t, "labels", []labels{set.Template.Metadata.Labels, set.Selector.MatchLabels}, []labels{front.Selector, front.Selector})
			same(t, "replicas share a store", loaded.Store.IsFleet(), set.Replicas > 1)
			same(t, "the config's volume", gateway.volumeOf(configFile), "config, read-only")
			same(t, "the state's volume", gateway.volumeOf(stateDir), set.Claims[0].Metadata.Name)
			same(t, "the keys' volume", gateway.volumeOf(loaded.KeysDir(stateDir)), keysOn)
			same(t, "the keys keep their mode", set.Template.Spec.Security.FSGroupPolicy, "OnRootMismatch")
			same(t, "the secret's volume", gateway.volumeOf(loaded.Credentials["chat"].Source.File), "secrets, read-only")

			volumes := []string{set.Claims[0].Metadata.Name}
			for _, volume := range set.Template.Spec.Volumes {
				volumes = append(volumes, volume.Name)
			}
			for _, mount := range gateway.Mounts {
				same(t, mount.Name+" is a volume", slices.Contains(volumes, mount.Name), true)
			}
		})
	}
}

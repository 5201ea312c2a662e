package kubernetes

// These are the parts of Kubernetes' API that the manifests use. Any other key fails the
// test, so that a slip of spelling or indentation cannot quietly drop a restriction.

type labels map[string]string

type metadata struct {
	Name, Namespace string
	Labels          labels
}

type object[Spec any] struct {
	APIVersion string `yaml:"apiVersion"`
	Kind       string
	Metadata   metadata
	Spec       Spec
}

type configMap struct {
	object[struct{}] `yaml:",inline"`
	Data             map[string]string
}

type selector struct {
	MatchLabels labels `yaml:"matchLabels"`
}

type service struct {
	Selector labels
	Ports    []struct {
		Name, Protocol string
		Port           int
		TargetPort     int `yaml:"targetPort"`
	}
}

type peer struct {
	Namespace selector `yaml:"namespaceSelector"`
	Pod       selector `yaml:"podSelector"`
}

type policyPort struct {
	Protocol string
	Port     int
}

type networkPolicy struct {
	Pods    selector `yaml:"podSelector"`
	Types   []string `yaml:"policyTypes"`
	Ingress []struct {
		From  []peer
		Ports []policyPort
	}
	Egress []struct {
		To    []peer
		Ports []policyPort
	}
}

type resources struct{ Requests map[string]string }

type claim struct {
	AccessModes []string `yaml:"accessModes"`
	Resources   resources
}

type statefulSet struct {
	Replicas    int
	ServiceName string `yaml:"serviceName"`
	Selector    selector
	Template    object[pod]
	Claims      []object[claim] `yaml:"volumeClaimTemplates"`
}

type pod struct {
	RestartPolicy string                         `yaml:"restartPolicy"`
	MountsToken   *bool                          `yaml:"automountServiceAccountToken"`
	ServiceLinks  *bool                          `yaml:"enableServiceLinks"`
	DNSPolicy     string                         `yaml:"dnsPolicy"`
	DNSConfig     struct{ Nameservers []string } `yaml:"dnsConfig"`
	Security      struct {
		NonRoot       bool                  `yaml:"runAsNonRoot"`
		User          int                   `yaml:"runAsUser"`
		Group         int                   `yaml:"runAsGroup"`
		FSGroup       int                   `yaml:"fsGroup"`
		FSGroupPolicy string                `yaml:"fsGroupChangePolicy"`
		Seccomp       struct{ Type string } `yaml:"seccompProfile"`
	} `yaml:"securityContext"`
	Containers []container
	Volumes    []struct {
		Name      string
		ConfigMap struct{ Name string } `yaml:"configMap"`
		Secret    struct {
			Name     string `yaml:"secretName"`
			Optional bool
		}
		Claim struct {
			Name string `yaml:"claimName"`
		} `yaml:"persistentVolumeClaim"`
	}
}

type container struct {
	Name, Image   string
	Command, Args []string
	Env           []struct {
		Name, Value string
		From        struct {
			Secret struct{ Name, Key string } `yaml:"secretKeyRef"`
		} `yaml:"valueFrom"`
	}
	Ports []struct {
		Name string
		Port int `yaml:"containerPort"`
	}
	Readiness struct {
		Exec    struct{ Command []string }
		Period  int `yaml:"periodSeconds"`
		Timeout int `yaml:"timeoutSeconds"`
	} `yaml:"readinessProbe"`
	Resources resources
	Security  struct {
		Escalates    *bool `yaml:"allowPrivilegeEscalation"`
		ReadOnlyRoot bool  `yaml:"readOnlyRootFilesystem"`
		Capabilities struct{ Drop []string }
	} `yaml:"securityContext"`
	Mounts []struct {
		Name     string
		Path     string `yaml:"mountPath"`
		ReadOnly bool   `yaml:"readOnly"`
	} `yaml:"volumeMounts"`
}

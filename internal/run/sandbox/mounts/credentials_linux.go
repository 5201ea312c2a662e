package mounts

import (
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
)

// credentialPlace lists what is hidden below one directory.
type credentialPlace struct {
	variable string // moves the directory
	inHome   string // where it is otherwise, if anywhere
	entries  []string
}

// An agent's own login, such as ~/.claude, is not listed: the agent would not start.
var credentialPlaces = []credentialPlace{
	{"HOME", ".", []string{
		".ssh", ".netrc", ".git-credentials", ".git-credential-cache", ".password-store", ".pgpass", ".my.cnf",
		".npmrc", ".pypirc", ".gem/credentials", ".m2/settings.xml", ".m2/settings-security.xml",
		".aws", ".kube", ".oci", ".s3cfg", ".boto", ".vault-token", ".databrickscfg",
		".terraformrc", ".terraform.d/credentials.tfrc.json", ".pulumi/credentials.json", ".Xauthority", ".mozilla",
	}},
	{"XDG_CONFIG_HOME", ".config", []string{
		"gh", "hub", "glab-cli", "git/credentials", "gcloud", "doctl", "op", "rclone", "sops/age",
		"containers/auth.json", "helm/registry/config.json", "pypoetry/auth.toml", "composer/auth.json",
		"google-chrome", "chromium",
	}},
	{"XDG_DATA_HOME", ".local/share", []string{"keyrings", "kwalletd", "python_keyring", "uv/credentials", "gem/credentials"}},
	{"XDG_RUNTIME_DIR", "", []string{"containers/auth.json"}},
	{"CARGO_HOME", ".cargo", []string{"credentials", "credentials.toml"}},
	{"DOCKER_CONFIG", ".docker", []string{"config.json"}},
	{"HF_HOME", ".cache/huggingface", []string{"token", "stored_tokens"}},
	{"GNUPGHOME", ".gnupg", []string{"."}},
	{"AZURE_CONFIG_DIR", ".azure", []string{"."}},
}

// credentialVariables name credential files or directories, in a list like PATH.
var credentialVariables = []string{
	"AWS_SHARED_CREDENTIALS_FILE", "AWS_WEB_IDENTITY_TOKEN_FILE", "CLOUDSDK_CONFIG", "GH_CONFIG_DIR",
	"GOOGLE_APPLICATION_CREDENTIALS", "KUBECONFIG", "NETRC", "NPM_CONFIG_USERCONFIG", "PGPASSFILE", "XAUTHORITY",
}

// CredentialPaths returns where the user's credentials may be. The usual place
// counts even when a variable names another, since an old copy may be left there.
func CredentialPaths(env map[string]string) []string {
	homes := []string{env["HOME"]}
	if account, err := user.LookupId(strconv.Itoa(os.Geteuid())); err == nil {
		homes = append(homes, account.HomeDir)
	}
	paths := []string{"/run/secrets/kubernetes.io"}
	for _, place := range credentialPlaces {
		dirs := []string{env[place.variable]}
		for _, home := range homes {
			if place.inHome != "" {
				dirs = append(dirs, filepath.Join(home, place.inHome))
			}
		}
		for _, dir := range dirs {
			for _, entry := range place.entries {
				if filepath.IsAbs(dir) {
					paths = append(paths, filepath.Join(dir, entry))
				}
			}
		}
	}
	for _, variable := range credentialVariables {
		paths = append(paths, filepath.SplitList(env[variable])...)
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

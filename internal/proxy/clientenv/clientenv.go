// Package clientenv has the variables and the trust bundle that point stock clients at the gateway.
package clientenv

import (
	"bytes"
	"os"
)

const loopbackHosts = "localhost,127.0.0.1,::1"

var (
	proxyVariables = []string{
		"HTTP_PROXY", "http_proxy", "HTTPS_PROXY", "https_proxy",
		// These outrank a proxy that the tool's own config file names.
		"PIP_PROXY", "CARGO_HTTP_PROXY", "npm_config_proxy", "npm_config_https_proxy",
	}
	caVariables = []string{
		"SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "REQUESTS_CA_BUNDLE", "PIP_CERT",
		"NODE_EXTRA_CA_CERTS", "npm_config_cafile", "CARGO_HTTP_CAINFO", "AWS_CA_BUNDLE", "DENO_CERT",
		"GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", "NIX_SSL_CERT_FILE",
	}
)

// SystemBundles lists the files where systems keep their trusted roots.
func SystemBundles() []string {
	return []string{
		"/etc/ssl/certs/ca-certificates.crt",                // Debian, Arch, Alpine
		"/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", // Fedora, RHEL
		"/etc/pki/tls/certs/ca-bundle.crt",                  // Amazon Linux, older RHEL
		"/etc/ssl/ca-bundle.pem",                            // openSUSE
		"/etc/ssl/cert.pem",                                 // macOS, Alpine
	}
}

// Variables returns the variables that make stock clients use the proxy and
// trust the certificates in caBundlePath, which should hold a [TrustBundle].
func Variables(proxyURL, caBundlePath string) map[string]string {
	env := map[string]string{
		"NO_PROXY":           loopbackHosts,
		"no_proxy":           loopbackHosts,
		"NODE_USE_ENV_PROXY": "1",
	}
	for _, name := range proxyVariables {
		env[name] = proxyURL
	}
	for _, name := range caVariables {
		env[name] = caBundlePath
	}
	return env
}

// TrustBundle returns the system's roots followed by caPEM. Most CA variables
// replace a client's roots, and an opaque connection still needs those.
func TrustBundle(caPEM []byte) []byte {
	for _, path := range SystemBundles() {
		if roots, err := os.ReadFile(path); err == nil && len(roots) > 0 {
			return bytes.Join([][]byte{bytes.TrimSpace(roots), caPEM}, []byte("\n"))
		}
	}
	return bytes.Clone(caPEM)
}

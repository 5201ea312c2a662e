package sandbox

import (
	"maps"
	"net/netip"
	"os"
	"slices"
	"strings"

	"github.com/egress-pep/egress-pep/internal/base/lazy"
	"github.com/egress-pep/egress-pep/internal/proxy/clientenv"
	"github.com/egress-pep/egress-pep/internal/run/sandbox/mounts"
)

// The name patterns apply to upper-cased names.
var (
	secretName = lazy.Regexp(`(TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIALS?)(_|\d*$)` +
		`|(API|ACCESS|PRIVATE|SECRET|SIGNING|ENCRYPTION)_?KEYS?(_|\d*$)` +
		`|_(KEY|PASS|PWD|PAT|AUTH|JWT|COOKIE|SECRETS)$` +
		`|(^|_)(AUTHORIZATION|WEBHOOK_URL|CONNECTION_STRING)$` +
		`|^(SSHPASS|DOCKER_AUTH_CONFIG|BW_SESSION|OP_SESSION_.*)$`)
	// settingName matches what describes a secret, or counts a model's tokens.
	settingName = lazy.Regexp(`_(FILE|PATH|DIR|HELPER|STORE|PROVIDER|ENDPOINT|TYPE|NAME` +
		`|LIMIT|BUDGET|COUNT|LENGTH|SIZE|TTL|TIMEOUT|MS|SECONDS|ENABLED)$|_(PUBLIC_KEY|TOKEN_URL)$`)
	secretValue = lazy.Regexp(`://[^/\s:@]*:[^/\s@]+@|-----BEGIN [A-Z ]*PRIVATE KEY|(?i:authorization: *\w+ +\S)`)

	proxyName = lazy.Regexp(`(^|_)(HTTPS?|ALL|FTP|NO|SOCKS5?|WSS?|GRPC|RSYNC)_PROXY$|^(NPM_CONFIG|YARN)_.*PROXY$`)
	// hostServiceName matches what points at a service that the sandbox cannot reach.
	hostServiceName = lazy.Regexp(`^(SSH_AUTH_SOCK|SSH_AGENT_PID|GPG_AGENT_INFO|GNOME_KEYRING_CONTROL` +
		`|DBUS_(SESSION|SYSTEM)_BUS_ADDRESS|NOTIFY_SOCKET|(DOCKER|CONTAINER)_HOST|TMUX|TMUX_PANE|STY` +
		`|DISPLAY|WAYLAND_DISPLAY|XAUTHORITY|SESSION_MANAGER|SWAYSOCK|I3SOCK|PULSE_SERVER|KITTY_LISTEN_ON` +
		`|NVIM|VSCODE_IPC_HOOK(_CLI)?|VSCODE_GIT_IPC_HANDLE)$`)
)

// caPath has the gateway's CA without the system's roots.
const caPath = mounts.OwnDir + "/ca.pem"

// commandEnv returns the command's environment, and the sorted names of the
// variables that were left out as secrets.
func commandEnv(opts Options) (env environment, secrets []string, err error) {
	inherited := parseEnviron(opts.Environ)
	custody := inCustody(opts, inherited)

	env = clientenv.Variables("http://"+netip.AddrPortFrom(GatewayAddr, ProxyPort).String(), mounts.BundlePath)
	if opts.OnlyIntercepted {
		// npm parses every certificate of its file for each connection, and Node at each start.
		env["npm_config_cafile"], env["NODE_EXTRA_CA_CERTS"] = caPath, caPath
	}
	env["NO_PROXY"] += ownHosts()
	env["no_proxy"] = env["NO_PROXY"]
	replaced := map[string]bool{} // npm, for one, reads its variables in any case
	for name := range env {
		replaced[strings.ToUpper(name)] = true
	}
	maps.Copy(env, opts.Placeholders)
	kept, err := keptVariables(opts.KeepEnv, inherited, custody)
	if err != nil {
		return nil, nil, err
	}
	maps.Copy(env, kept)

	for name, value := range inherited {
		upper := strings.ToUpper(name)
		_, decided := env[name]
		switch {
		case decided, replaced[upper], proxyName().MatchString(upper):
		case hostServiceName().MatchString(name) && !namesShownPath(value, opts.Show):
		case looksSecret(upper, value), custody.secretIn(value) != "":
			secrets = append(secrets, name)
		default:
			env[name] = value
		}
	}
	// git refuses to start when one of its numbered settings is missing.
	if slices.ContainsFunc(secrets, func(name string) bool { return strings.HasPrefix(name, "GIT_CONFIG_") }) {
		delete(env, "GIT_CONFIG_COUNT")
	}
	addGitSettings(env, opts.GitConfig)
	slices.Sort(secrets)
	return env, secrets, nil
}

// ownHosts continues NO_PROXY with the other names of a server inside.
func ownHosts() string {
	hosts := ",127.0.0.0/8,0.0.0.0,::,.localhost," + GatewayAddr.String()
	if name, err := os.Hostname(); err == nil && name != "" {
		hosts += "," + strings.ToLower(name)
	}
	return hosts
}

func looksSecret(upperName, value string) bool {
	switch strings.ToLower(value) {
	case "", "0", "1", "true", "false": // a switch, such as HF_HUB_DISABLE_IMPLICIT_TOKEN
		return false
	}
	return secretName().MatchString(upperName) && !settingName().MatchString(upperName) || secretValue().MatchString(value)
}

func namesShownPath(value string, shown []string) bool {
	return slices.ContainsFunc(shown, func(path string) bool { return path != "" && strings.Contains(value, path) })
}

func (e environment) entries() []string {
	var entries []string
	for _, name := range slices.Sorted(maps.Keys(e)) {
		entries = append(entries, name+"="+e[name])
	}
	return entries
}

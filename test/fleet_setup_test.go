package test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/egress-pep/egress-pep/internal/state/pgtest"
)

func (f *fleet) urlWithoutPassword() string {
	return strings.Replace(pgtest.URL(f.server.Addr, f.database), ":"+pgtest.Password, "", 1)
}

func absent(t *testing.T, path string) {
	t.Helper()
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("%s was created", path)
	}
}

func TestANodeWithOtherKeysIsRefused(t *testing.T) {
	f := newFleet(t)
	g, m, _ := f.served(anything)
	const remedy = "set keys_dir to the directory that the other nodes use"

	// One has no keys yet, and one has those of a machine that stood alone.
	f.node("alone", f.server.Addr, "store", "''", "keys_dir", "other-keys").create(anything)
	keyless, foreign := f.node("keyless", f.server.Addr, "keys_dir", "''"), f.node("foreign", f.server.Addr, "keys_dir", "other-keys")
	for _, node := range []*world{keyless, foreign} {
		node.expect(1, words("serve"), remedy)
		node.expect(1, words("mission create mission.yaml"), remedy)
		node.expect(1, words("audit keys"), remedy)
		doctorFinds(node, "fleet keys", "failed", nil, remedy)
	}
	absent(t, filepath.Join(keyless.stateDir, "keys", "audit-keys.json"))

	// A copy serves until the keys are rotated.
	f.tcpSucceeds(f.program("cp", "-a", "fleet-keys", "copied-keys"))
	copied := f.node("copied", f.server.Addr, "keys_dir", "copied-keys")
	copied.create(anything)
	f.cli("audit", "rotate-keys")
	copied.expect(1, words("serve"), "newest audit key", "fresh copy")

	keyless.expect(1, words("mission revoke", m.ID), "the change is in force", remedy)
	denied(t, g.agent(m).get("https://api.test/"), "mission_inactive")
	f.upstream.expect(0)
}

func TestTheKillSwitchNeverMistakesAnotherStoreForTheFleets(t *testing.T) {
	f := newFleet(t)
	g, m, _ := f.served(anything)
	local := f.node("local", f.server.Addr, "store", "''", "keys_dir", "''")
	bystander, url := local.create(anything), pgtest.URL(f.server.Addr, f.database)
	for config, want := range map[string]string{
		"store: " + url + "\nlisten: [":                                       "Nothing was changed",
		"stor: " + url:                                                        "Nothing was changed",
		"store: {url: '" + url + "', pasword: {env: A}}":                      "Nothing was changed",
		"store: " + url + "\nstore: ''":                                       "Nothing was changed",
		"store: " + strings.Replace(url, "postgres://", "postgress://", 1):    "Nothing was changed",
		"store: " + pgtest.URL(f.server.Addr, f.server.NewDatabase(t)):        "holds no store",
		"store: " + strings.Replace(url, "@", "-wrong@", 1) + "\nlease: long": "check the user and the password",
	} {
		out := local.try("mission", "revoke", "--all", "--config", f.write("broken.yaml", config))
		contains(t, out.stderr, want)
		keepsThePassword(t, out.String())
		if out.status == 0 || out.stdout != "" {
			t.Errorf("%s: %s", config, out)
		}
	}
	unreadable := f.write("unreadable.yaml", "store: "+url)
	must(t, os.Chmod(unreadable, 0))
	local.expect(2, words("mission revoke --all --config", unreadable), "Nothing was changed")
	equal(t, "the local Mission", local.show(bystander.ID).State, "active")

	// A node's state directory does not turn into a store of its own, nor the reverse.
	for _, command := range []string{"mission revoke --all --config missing.yaml", "mission list --config=", "serve --config="} {
		f.expect(1, words(command), "belongs to a node of a fleet")
	}
	doctorFinds(f.world, "store", "failed", words("--config="), "belongs to a node of a fleet")
	f.expect(1, words("serve --state-dir", local.stateDir), "has a SQLite store")
	passes(t, g.agent(m).get("https://api.test/"))

	f.expect(0, words("mission revoke --all --config", f.write("broken.yaml", "lease: long\nkeys_dir: fleet-keys\nstore: "+url)), "but for its store", m.ID+" is revoked")
	denied(t, g.agent(m).get("https://api.test/"), "mission_inactive")
	local.expect(0, words("mission revoke --all --config", f.write("broken.yaml", "store: '' # or postgres://db/pep\nlisten: [")), bystander.ID+" is revoked")
	f.upstream.expect(1)
}

func TestTheDatabasesPasswordIsKeptFromOutputAndAgents(t *testing.T) {
	t.Parallel()
	for name, setUp := range map[string]func(*fleet){
		"in the URL": func(*fleet) {},
		"file": func(f *fleet) {
			f.configure("store", "{url: '"+f.urlWithoutPassword()+"', password: {file: "+f.write("db.txt", pgtest.Password+"\n")+"}}")
		},
		"variable": func(f *fleet) {
			f.configure("store", "{url: '"+f.urlWithoutPassword()+"', password: {env: DB_WORD}}")
			f.env = append(f.env, "DB_WORD="+pgtest.Password)
		},
		"PGPASSWORD": func(f *fleet) {
			f.configure("store", f.urlWithoutPassword())
			f.env = append(f.env, "PGPASSWORD="+pgtest.Password, "ALSO=is "+pgtest.Password)
		},
		"pgpass": func(f *fleet) {
			f.configure("store", f.urlWithoutPassword())
			f.write(".pgpass", "*:*:*:*:"+pgtest.Password)
		},
		"passfile": func(f *fleet) {
			f.configure("store", f.urlWithoutPassword()+"&passfile="+f.write("db.txt", "*:*:*:*:"+pgtest.Password))
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFleet(t)
			setUp(f)
			f.needSandbox("curl")
			out := f.expect(0, f.confine(anything, "sh", "-c", "env; cat gateway.yaml db.txt .pgpass /proc/*/environ; curl -sS https://api.test/"))
			f.upstream.expect(1)
			for _, command := range []string{"scope", "scope --json", "doctor", "doctor --json", "mission list --log-level debug"} {
				out.stdout += f.expect(0, words(command)).String()
			}
			keepsThePassword(t, out.String())
			equal(t, "the state directory holds it", f.stateHolds(pgtest.Password), false)
		})
	}
}

func TestAPasswordFileIsReadForEachConnection(t *testing.T) {
	f := newFleet(t)
	f.shortenLease()
	relay := f.server.NewRelay(t)
	url := strings.Replace(f.urlWithoutPassword(), f.server.Addr.String(), relay.Addr().String(), 1)
	node := f.node("a", f.server.Addr, "store", "{url: '"+url+"', password: {file: db.txt}}")
	node.expect(1, words("serve"), "cannot read store.password", "db.txt")
	f.write("db.txt", pgtest.Password)
	g, m, _ := node.served(anything)
	f.write("db.txt", "outdated")
	relay.Break(pgtest.Reset)
	relay.Mend()
	eventually(t, "the gateway is turned away", func() bool { return g.agent(m).get("https://api.test/").Reason == "stale_state" })
	f.write("db.txt", pgtest.Password)
	g.eventuallyPasses(m)
}

func TestDoctorAndRehearsalsLeaveAFleetsDatabaseAlone(t *testing.T) {
	f := newFleet(t)
	doctorFinds(f.world, "store", "ok", nil, "will be created on first use")
	file := f.write("mission.yaml", anything)
	f.expect(0, words("explain", file, "https://api.test/"), "permit")
	f.expect(0, words("explain", file, "https://api.test/", "--config", f.write("merged.yaml", "<<: {store: "+f.sections["store"]+"}")), "permit")
	f.expect(1, words("audit verify"), "holds no store")
	absent(t, f.stateDir)
	absent(t, filepath.Join(f.dir, "fleet-keys"))

	f.create(anything)
	doctorFinds(f.world, "store", "warning", nil, "fsync off")
	doctorFinds(f.world, "fleet keys", "ok", nil)
	f.server.Exec(t, f.database, "UPDATE store_format SET version = version + 1")
	doctorFinds(f.world, "store", "failed", nil, "upgrade egress-pep")
	f.expect(1, words("serve"), "upgrade egress-pep")
}

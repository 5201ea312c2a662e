package test

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"
)

// cargoWorld serves the crates Top_Crate, which needs ab, and extra, which needs leaf. ~/project has locked the first two.
func cargoWorld(t *testing.T, index, downloads string) *world {
	w := newWorld(t)
	w.useTools("rust")
	w.needSandbox("cargo")
	served, lock := map[string][]byte{index + "/config.json": fmt.Appendf(nil, `{"dl":%q}`, downloads)}, "version = 4\n"
	for _, crate := range []struct{ name, path, needs string }{{"Top_Crate", "to/p_/top_crate", "ab"}, {"ab", "2/ab", ""}, {"extra", "ex/tr/extra", "leaf"}, {"leaf", "le/af/leaf", ""}} {
		const version = "1.0.0+build.1"
		manifest, needs, locked := fmt.Sprintf("[package]\nname = %q\nversion = %q\n", crate.name, version), "", ""
		if crate.needs != "" {
			manifest, locked = manifest+"[dependencies]\n"+crate.needs+" = '1'\n", fmt.Sprintf("dependencies = [%q]\n", crate.needs)
			needs = fmt.Sprintf(`{"name":%q,"req":"^1","features":[],"optional":false,"default_features":true,"kind":"normal","registry":null}`, crate.needs)
		}
		archive := w.packagesTarball(map[string]string{crate.name + "-" + version + "/Cargo.toml": manifest, crate.name + "-" + version + "/src/lib.rs": ""})
		served[index+"/"+crate.path] = fmt.Appendf(nil, `{"name":%q,"vers":%q,"deps":[%s],"cksum":"%x","features":{},"yanked":false}`+"\n", crate.name, version, needs, sha256.Sum256(archive))
		address := strings.NewReplacer("{crate}", crate.name, "{version}", version).Replace(downloads)
		if address == downloads {
			address += "/" + crate.name + "/" + version + "/download"
		}
		if served[address] = archive; crate.name != "extra" && crate.name != "leaf" {
			lock += fmt.Sprintf("[[package]]\nname = %q\nversion = %q\nsource = 'registry+https://github.com/rust-lang/crates.io-index'\nchecksum = '%x'\n%s", crate.name, version, sha256.Sum256(archive), locked)
		}
	}
	w.servePackages(served)
	w.initRepository("https://codeberg.org/acme/widgets")
	w.write("project/Cargo.toml", "[package]\nname = 'widgets'\nversion = '1.0.0'\nedition = '2021'\n[dependencies]\nTop_Crate = '1'\n")
	w.write("project/Cargo.lock", lock+"[[package]]\nname = 'widgets'\nversion = '1.0.0'\ndependencies = ['Top_Crate']\n")
	w.write("project/src/lib.rs", "")
	return w
}

func TestCargoBuildsUnderTheDraft(t *testing.T) {
	for name, c := range map[string]struct{ index, downloads, settings string }{
		"the default registry": {"https://index.crates.io", "https://static.crates.io/crates", ""},
		"a mirror": {"https://mirror.test/cargo/index", "https://mirror.test/files/{crate}/{crate}-{version}.crate",
			"[source.crates-io]\nreplace-with = 'ours'\n[registries.ours]\nindex = 'sparse+https://mirror.test/cargo/index/'\n"},
	} {
		t.Run(name, func(t *testing.T) {
			w := cargoWorld(t, c.index, c.downloads)
			w.write(".cargo/config.toml", c.settings)
			file := strings.Replace(w.initMission(0, "-o -").stdout, "Cargo.lock", "project/Cargo.lock", 1)
			w.expect(0, w.confineSharing(file, "sh", "-c", "cd project; cargo check --locked"), "Checking Top_Crate", " 0 refused")
			w.expect(101, w.confineSharing(file, "sh", "-c", "cd project; echo \"extra = '1'\" >>Cargo.toml; cargo fetch"), "out_of_authority")
			for _, got := range w.upstream.all() {
				lacks(t, got.uri, "extra")
			}
		})
	}
}

func TestANewCrateIsOneQuestion(t *testing.T) {
	w := cargoWorld(t, "https://index.crates.io", "https://static.crates.io/crates")
	file := asks + "grants: [{profile: cargo, with: {index: 'https://index.crates.io', downloads: 'https://static.crates.io/crates', lockfile: project/Cargo.lock}}]"
	_, summaries := w.answering(w.confineSharing(file, "sh", "-ec", "cd project; echo \"extra = '1'\" >>Cargo.toml; cargo fetch; grep leaf Cargo.lock"))
	equal(t, "the questions", summaries, "Download the crate extra, and what it depends on\n")
}

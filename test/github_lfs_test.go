package test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"path"
	"strings"
	"testing"
)

const (
	lfsDownloads = "https://github-cloud.githubusercontent.com/alambic/media/1001/"
	lfsUploads   = "https://github-cloud.s3.amazonaws.com/alambic/media/1001/"
	lfsVerifies  = "https://lfs.github.com/acme/widgets/objects/"
	lfsBatchURL  = "https://github.com/acme/widgets.git/info/lfs/objects/batch"
	lfsSignature = "AWS4-HMAC-SHA256 Signature=ours"
)

// mockLFS adds Git LFS to acme/widgets, with the hosts and headers that GitHub uses.
func (m *githubMock) mockLFS() {
	m.w.pin("github-cloud.githubusercontent.com", "github-cloud.s3.amazonaws.com", "lfs.github.com")
	objects := map[string][]byte{}
	route := func(pattern string, serve func(r *http.Request) any) {
		m.w.upstream.routes.HandleFunc(strings.TrimPrefix(pattern, "https://"), func(answer http.ResponseWriter, r *http.Request) {
			m.mu.Lock()
			defer m.mu.Unlock()
			reply := serve(r)
			if content, raw := reply.([]byte); raw {
				_, _ = answer.Write(content)
				return
			}
			answer.Header().Set("Content-Type", "application/vnd.git-lfs+json")
			_ = json.NewEncoder(answer).Encode(reply)
		})
	}
	route("github.com/acme/widgets.git/info/lfs/locks/verify", func(*http.Request) any { return githubObject{"ours": nil, "theirs": nil} })
	route(lfsBatchURL, func(r *http.Request) any {
		var batch struct {
			Objects []githubObject `json:"objects"`
		}
		body, _ := io.ReadAll(r.Body) // it is in memory
		_ = json.Unmarshal(body, &batch)
		for _, object := range batch.Objects {
			oid := fmt.Sprint(object["oid"])
			object["actions"] = githubObject{"download": githubObject{"href": lfsDownloads + oid + "?X-Amz-Signature=a%2Fb&repo_id=1001"}}
			if strings.Contains(string(body), `"upload"`) {
				object["actions"] = githubObject{
					"upload": githubObject{"href": lfsUploads + oid + "?repo_id=1001", "header": githubObject{"Authorization": lfsSignature, "x-amz-content-sha256": oid}},
					"verify": githubObject{"href": lfsVerifies + oid + "/verify", "header": githubObject{"Authorization": "RemoteAuth ours"}},
				}
			}
		}
		return batch
	})
	route(lfsDownloads, func(r *http.Request) any { return objects[path.Base(r.URL.Path)] })
	route(lfsUploads, func(r *http.Request) any {
		objects[path.Base(r.URL.Path)], _ = io.ReadAll(r.Body) // it is in memory
		m.effects = append(m.effects, "upload with "+r.Header.Get("Authorization"))
		return nil
	})
	route(lfsVerifies, func(r *http.Request) any {
		m.effects = append(m.effects, "verify with "+r.Header.Get("Authorization"))
		return nil
	})
}

func lfsMission(operations string) string {
	return githubTainted + " {profile: github, with: {repo: acme/widgets, branch: agent/fix-42}, allow: [" + operations + "]}"
}

func TestGitHubLFS(t *testing.T) {
	w := newWorld(t)
	w.needSandbox("git-lfs")
	github := w.mockGitHub()
	github.mockLFS()
	const pushed = "push acme/widgets refs/heads/agent/fix-42"

	w.expect(0, w.confine(lfsMission("clone, push"), "sh", "-ec", `git lfs install
git clone -q https://github.com/acme/widgets.git; cd widgets
git switch -qc agent/fix-42; git commit -q --allow-empty -m plain; git push -qu origin HEAD
git lfs track '*.bin'; head -c 300000 /dev/urandom >a.bin; git add .; git commit -qm large`), " 0 refused")
	w.expect(1, w.confine("on_violation: revoke\n"+lfsMission("clone, push"), "git", "-C", "widgets", "push"), "batch response: egress-pep: ", " completed")
	equal(t, "effects without push_lfs", github.done(), pushed)

	w.expect(0, w.confine(lfsMission("clone, push, push_lfs"), "git", "-C", "widgets", "push"), " 0 refused")
	equal(t, "effects", github.done(), pushed+"\nupload with "+lfsSignature+"\nverify with RemoteAuth ours\n"+pushed)
	w.expect(0, w.confine(lfsMission("clone"), "sh", "-ec", "git clone -qb agent/fix-42 https://github.com/acme/widgets again; cmp again/a.bin widgets/a.bin"), " 0 refused")
}

func TestGitHubLFSStorageTakesOnlyWhatABatchNamed(t *testing.T) {
	w := newWorld(t)
	w.mockGitHub().mockLFS()
	_, _, a := w.served(lfsMission("clone, push, push_lfs"))
	oid := strings.Repeat("ab", 32)
	batch := func(operation string) string {
		return fmt.Sprintf(`{"operation": %q, "objects": [{"oid": %q, "size": 1}]}`, operation, oid)
	}
	download, upload := lfsDownloads+oid+"?X-Amz-Signature=a%2Fb&repo_id=1001", lfsUploads+oid+"?repo_id=1001"
	signed, hashed := "Authorization: "+lfsSignature, "X-Amz-Content-Sha256: "+oid
	denied(t, a.get(download), "out_of_authority")
	denied(t, a.send(newRequest(http.MethodPut, upload, "x", signed, hashed)), "out_of_authority")
	denied(t, a.post(strings.Replace(lfsBatchURL, "widgets", "secrets", 1), batch("download"), asJSON), "out_of_authority")
	w.upstream.expect(0)

	passes(t, a.post(lfsBatchURL, batch("download"), asJSON))
	passes(t, a.post(lfsBatchURL, batch("upload"), asJSON))
	for _, refused := range []reply{
		a.get(download + "&leak=1"),
		a.get(strings.Replace(download, "1001", "1002", 1)),
		a.get(download, "Authorization: theirs"),
		a.send(newRequest(http.MethodPut, upload, "x", "Authorization: theirs", hashed)),
		a.send(newRequest(http.MethodPut, upload, "x", signed, hashed, "X-Amz-Acl: public-read")),
		a.send(newRequest(http.MethodPut, upload+"2", "x", signed, hashed)),
		a.post(lfsVerifies+oid+"/verify", "{}", asJSON),
	} {
		denied(t, refused, "out_of_authority")
	}
	w.upstream.expect(2)
	passes(t, a.get(download))
	equal(t, "the storage's Authorization", w.upstream.last().header.Get("Authorization"), "")
	passes(t, a.send(newRequest(http.MethodPut, upload, "x", signed, hashed)))
}

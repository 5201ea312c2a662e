package agent

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/egress-pep/egress-pep/internal/base/exists"
	"github.com/egress-pep/egress-pep/internal/base/regularfile"
	"github.com/egress-pep/egress-pep/internal/proxy/login"
	"github.com/egress-pep/egress-pep/internal/run/files/kept"
)

// Start is one start of an agent.
type Start struct {
	Preset   *Preset
	Provider *Provider
	// BaseURL is where the Mission has the model's API, or "" for the provider's own.
	BaseURL string
	// Project is the repository's root, and Dir the working directory.
	Project, Dir string
	// Briefing joins the agent's standing instructions. Prompt, which may be "", is its first task.
	Briefing, Prompt string
	Args             []string
	// Env has more variables, as NAME=VALUE.
	Env        []string
	OnTerminal bool
	// Slot is nil unless files are confined. Unattended turns off the agent's permission prompts.
	Slot       *kept.Slot
	Unattended bool
	// Note tells the user of something that does not stop the start.
	Note func(string)
}

// Layout is what an agent adds to its sandbox's options.
type Layout struct {
	// Env has entries of the form NAME=VALUE.
	Env                  []string
	Hide, Show, ReadOnly []string
	Substitutes          map[string]string
	// These two are for confined files. Read has more paths to see, and Kept maps a path to the host's directory that appears there.
	Read []string
	Kept map[string]string
}

// Launch is an agent that is ready to run. It must be closed.
type Launch struct {
	Command []string
	Layout
	// Pins is nil unless the agent uses its own login.
	Pins *login.Pins

	home     *home
	stopSync func()
	// unhidden lists the paths that could not be hidden, since they did not exist.
	unhidden []string
	note     func(string)
}

// CheckInstalled reports an agent that is not on the PATH.
func (p *Preset) CheckInstalled() error {
	if _, err := exec.LookPath(p.command); err != nil {
		return fmt.Errorf("%s is not on your PATH; %s", p.command, strings.TrimSuffix("install it: "+p.install, ": "))
	}
	return nil
}

// Prepare sets up the agent's kept home. The stored logins of all the presets' agents are
// hidden, since one agent could read another's.
func (all Presets) Prepare(s Start) (_ *Launch, err error) {
	l := &Launch{Layout: Layout{Substitutes: map[string]string{}, Kept: map[string]string{}}}
	dir, err := l.openHome(s)
	if err != nil {
		return nil, fmt.Errorf("cannot make the agent's home: %w; set XDG_DATA_HOME to a directory that you can write to", err)
	}
	for _, preset := range all {
		l.Hide = append(l.Hide, preset.userPaths()...)
	}
	in := s.Preset.userInputs()
	maps.Copy(in, inputs{"home": dir, "project": s.Project, "dir": s.Dir, "prompt": s.Prompt, "base_url": cmp.Or(s.BaseURL, s.Provider.defaultBaseURL)})
	var asTyped bool
	if l.Command, asTyped = s.Preset.commandLine(s.Args, s.OnTerminal, in); asTyped && s.Prompt != "" {
		s.Note("your arguments tell " + s.Preset.Description + " what to do, so it is not asked to fix the issue")
	}
	l.Env = append(s.environment(in), s.Env...)
	if s.Unattended {
		l.Command, l.Env = s.Preset.unattended.apply(l.Command, l.Env, s.Args)
	}
	for _, template := range s.Preset.show {
		l.showReadOnly(in.path(template))
	}
	if err = l.writeFiles(s, in); err != nil {
		err = fmt.Errorf("cannot set up the agent's home in %s: %w; delete that folder to start afresh", l.home.Name(), err)
	} else if s.Provider.OwnLogin() {
		err = l.useOwnLogin(s.Provider.ownLogin, in, s.Note)
	}
	if err != nil {
		return nil, errors.Join(err, l.Close())
	}
	if s.Slot == nil {
		l.unhidden, l.note = slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(l.Hide))), exists.Entry), s.Note
	}
	return l, nil
}

// openHome returns the path at which the agent sees its home.
func (l *Launch) openHome(s Start) (dir string, err error) {
	homes, err := homesDir()
	if err != nil {
		return "", err
	}
	name := s.Preset.Name
	if l.Hide = []string{homes}; s.Provider.OwnLogin() {
		// A run with a key must not find a login that another run has in use.
		name += ".own-login"
	}
	dir = filepath.Join(homes, projectKey(s.Project), name)
	source := dir
	if s.Slot == nil {
		l.Show = []string{dir}
	} else {
		dir = filepath.Join(os.Getenv("HOME"), ".egress-pep", name)
		if source, err = s.Slot.Folder(filepath.Join("agents", name)); err != nil {
			return "", err
		}
		l.Kept[dir] = source
	}
	l.home, err = openHome(source)
	return dir, err
}

// Close brings a refreshed login back to the user's own file.
func (l *Launch) Close() error {
	if l.stopSync != nil {
		l.stopSync()
	}
	for _, path := range l.unhidden {
		// An agent may make an empty folder for itself.
		if entries, err := os.ReadDir(path); exists.Entry(path) && (err != nil || len(entries) > 0) {
			l.note("warning: " + path + " appeared during the run, and could hold a login or hooks of the agent's choosing; unless you made it, delete it")
		}
	}
	return l.home.Close()
}

func (p *Preset) userInputs() inputs { return inputs{"user_dir": inputs{}.path(p.userDir)} }

// userPaths lists where the user's own use of the agent keeps logins, settings and history.
func (p *Preset) userPaths() []string {
	in := p.userInputs()
	paths := []string{in["user_dir"]}
	for _, template := range slices.AppendSeq(slices.Clone(p.hide), maps.Values(p.mounts)) {
		paths = append(paths, in.path(template))
	}
	return paths
}

func (s Start) environment(in inputs) []string {
	// gh would otherwise make requests of its own, which are refused and fill the summary.
	entries := []string{"GH_TELEMETRY=false", "GH_NO_UPDATE_NOTIFIER=1"}
	for _, env := range []map[string]string{s.Preset.env, s.Provider.env} {
		for name, template := range env {
			entries = append(entries, name+"="+in.expand(template))
		}
	}
	if s.BaseURL != "" && s.Provider.baseURLEnv != "" {
		entries = append(entries, s.Provider.baseURLEnv+"="+s.BaseURL)
	}
	return entries
}

// showReadOnly returns where the path is, or "" if nothing is there. Showing where a link
// leads could reveal anything that the sandbox hides, so a link's target stays as it is.
func (l *Launch) showReadOnly(path string) string {
	target, err := filepath.EvalSymlinks(path)
	if err == nil && !isLink(path) {
		l.Show, l.ReadOnly = append(l.Show, target), append(l.ReadOnly, target)
	} else if err == nil {
		l.Read = append(l.Read, target)
	}
	return target
}

// writeFiles writes the preset's files into the home.
func (l *Launch) writeFiles(s Start, in inputs) error {
	// Only what exists can be covered. A confined agent has none of the user's folders in any case.
	mounted, missing := l.Kept, []string(nil)
	if s.Slot == nil {
		mounted, missing = l.Substitutes, slices.AppendSeq(slices.Clone(s.Preset.create), maps.Values(s.Preset.mounts))
	}
	for _, template := range missing {
		if err := os.MkdirAll(in.path(template), 0o700); err != nil {
			return err
		}
	}
	for name, template := range s.Preset.mounts {
		if err := l.home.MkdirAll(name, 0o700); err != nil {
			return err
		}
		mounted[in.path(template)] = filepath.Join(l.home.Name(), name)
	}
	for name, template := range s.Preset.links {
		if target := l.showReadOnly(in.path(template)); target != "" {
			if err := l.home.link(name, target); err != nil {
				return err
			}
		}
	}
	for _, file := range slices.Concat(s.Preset.settings, s.Provider.settings) {
		if err := file.update(l.home, in, s.Note); err != nil {
			return err
		}
	}
	return l.writeInstructions(s, in)
}

func (l *Launch) writeInstructions(s Start, in inputs) error {
	file := s.Preset.instructions
	if file.file == "" {
		return nil
	}
	from := in.path(file.from)
	own, err := regularfile.Read(from, maxFileBytes)
	if err == nil && isLink(from) {
		// The agent reads it by itself, so that it gets nothing that the sandbox hides.
		target, _ := filepath.EvalSymlinks(from) // it has just been read
		own, l.Read = fmt.Appendf(nil, "Read and follow the user's instructions in @%s", target), append(l.Read, target)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		s.Note(fmt.Sprintf("your instructions are left out: %v", err))
	}
	return l.home.write(file.file, fmt.Appendf(own, "\n\n%s", s.Briefing))
}

func isLink(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.Mode()&fs.ModeSymlink != 0
}

// Quiet reports a request that the agent makes by itself, and does well without.
func (p *Preset) Quiet(origin, path string) bool {
	return slices.ContainsFunc(p.quiet, func(prefix string) bool {
		if end, anyHost := strings.CutPrefix(prefix, "*"); anyHost {
			return strings.HasSuffix(strings.ToLower(path), end)
		}
		return strings.HasPrefix(origin+path, prefix)
	})
}

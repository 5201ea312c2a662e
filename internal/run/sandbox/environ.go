package sandbox

import (
	"errors"
	"fmt"
	"maps"
	"strings"
)

// A secret shorter than this could be part of any value by chance.
const minEmbeddedSecret = 8

// environment maps variable names to values.
type environment map[string]string

func parseEnviron(entries []string) environment {
	env := environment{}
	for _, entry := range entries {
		if name, value, ok := strings.Cut(entry, "="); ok && name != "" {
			env[name] = value
		}
	}
	return env
}

// OwnEnv is for a sandbox that inherits no variable. It has only the placeholders, git's settings, and what KeepEnv names.
func OwnEnv(opts Options) (map[string]string, error) {
	inherited := parseEnviron(opts.Environ)
	env, err := keptVariables(opts.KeepEnv, inherited, inCustody(opts, inherited))
	if err != nil {
		return nil, err
	}
	maps.Copy(env, opts.Placeholders)
	addGitSettings(env, opts.GitConfig)
	return env, nil
}

func inCustody(opts Options, inherited environment) environment {
	custody := environment{}
	for name := range opts.Placeholders {
		custody[name] = inherited[name]
	}
	return custody
}

// keptVariables evaluates the --env entries.
func keptVariables(entries []string, inherited, custody environment) (environment, error) {
	kept := environment{}
	for _, entry := range entries {
		name, value, set := strings.Cut(entry, "=")
		if name == "" {
			return nil, errors.New("--env: a variable has no name; write NAME or NAME=VALUE")
		}
		if !set {
			value, set = inherited[name]
		}
		if _, held := custody[name]; held {
			return nil, fmt.Errorf("--env %s: the gateway holds this credential and adds it to requests itself; leave the flag out", name)
		}
		if source := custody.secretIn(value); source != "" {
			return nil, fmt.Errorf("--env %s: it contains the credential that the gateway holds from %s; leave the flag out", name, source)
		}
		if set {
			kept[name] = value
		}
	}
	return kept, nil
}

// secretIn returns the name of a variable whose value is found in text, or "".
func (e environment) secretIn(text string) string {
	for name, value := range e {
		value = strings.TrimSpace(value)
		if value != "" && value == text || len(value) >= minEmbeddedSecret && strings.Contains(text, value) {
			return name
		}
	}
	return ""
}

package config

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"go.uber.org/zap"

	"github.com/egress-pep/egress-pep/custody"
	"github.com/egress-pep/egress-pep/internal/base/regularfile"
	"github.com/egress-pep/egress-pep/internal/base/yamlfile"
	"github.com/egress-pep/egress-pep/internal/state/store"
	"github.com/egress-pep/egress-pep/permits"
	"github.com/egress-pep/egress-pep/registry"
)

const maxPasswordBytes = 64 << 10

// Store says where the shared state is. The zero value is SQLite in the state directory.
type Store struct {
	// url may contain a password. Address is safe to print.
	url     string
	Address store.Address

	passwordFile, passwordEnv string
}

// IsFleet reports a store in PostgreSQL.
func (s Store) IsFleet() bool { return s.url != "" }

func (c reader) readStore(n yamlfile.Node) (err error) {
	s := &c.Store
	if !n.IsMapping() {
		err = s.readURL(n)
	} else if err = n.Decode(yamlfile.Fields{"url": s.readURL, "password": c.readStorePassword}); err == nil && !s.IsFleet() {
		err = n.Fail("the store has no url", "add one, or remove the key for SQLite")
	}
	if err == nil && s.Address.HasPassword() && s.passwordFile+s.passwordEnv != "" {
		err = n.Fail("the password is given twice", "take it out of the URL")
	}
	if err == nil && s.IsFleet() {
		c.guardStore()
	}
	return err
}

func (s *Store) readURL(n yamlfile.Node) (err error) {
	if s.url, err = n.Text(); err != nil || s.url == "" {
		return err
	}
	s.Address, err = store.ParseAddress(s.url)
	return n.Wrap(err)
}

func (c reader) readStorePassword(n yamlfile.Node) error {
	source, err := c.readPassword(n)
	if err != nil {
		return err
	}
	c.Store.passwordFile = source.File
	// Unlike the proxy's, it is one variable and never a list.
	if env, found := n.Field("env"); found {
		c.Store.passwordEnv, err = env.Text()
	}
	return err
}

// guardStore keeps from an agent whatever would let it into the database, where it
// could write itself any Mission. The sandbox hides ~/.pgpass and PGPASSFILE by itself.
func (c reader) guardStore() {
	s := c.Store
	inHome := func(name string) string {
		path, _ := c.parsePath("~/" + name) // "" without a home
		return path
	}
	files := []string{
		s.passwordFile, s.Address.Parameter("passfile"), s.Address.Parameter("sslkey"),
		os.Getenv("PGSSLKEY"), os.Getenv("PGSERVICEFILE"), inHome(".postgresql/postgresql.key"), inHome(".pg_service.conf"),
	}
	switch {
	case s.Address.HasPassword():
		files = append(files, c.Path)
	case s.passwordEnv != "":
		c.secrets = append(c.secrets, custody.Source{Env: []string{s.passwordEnv}})
	case s.passwordFile == "" && os.Getenv("PGPASSWORD") != "":
		c.secrets = append(c.secrets, custody.Source{Env: []string{"PGPASSWORD"}})
	}
	for _, file := range files {
		if info, err := os.Stat(file); err == nil && info.Mode().IsRegular() {
			absolute, _ := filepath.Abs(file) // Stat has found the working directory
			c.secrets = append(c.secrets, custody.Source{File: absolute})
		}
	}
	c.trustedFiles = append(c.trustedFiles, s.Address.Parameter("sslrootcert"), s.Address.Parameter("sslcert"),
		os.Getenv("PGSSLROOTCERT"), os.Getenv("PGSSLCERT"), inHome(".postgresql"))
}

func (s Store) password() (string, error) {
	origin, text := "the variable "+s.passwordEnv, os.Getenv(s.passwordEnv)
	if s.passwordFile != "" {
		content, err := regularfile.Read(s.passwordFile, maxPasswordBytes+1)
		if err != nil {
			return "", fmt.Errorf("cannot read store.password: %w; put the password in a file there that this user can read", err)
		}
		origin, text = "the file "+s.passwordFile, strings.TrimRight(string(content), "\r\n")
	}
	if text == "" || len(text) > maxPasswordBytes || strings.ContainsAny(text, "\x00\n") {
		return "", fmt.Errorf("%s, which store.password names, is empty or not one line of up to 64 KiB; put only the password there", origin)
	}
	return text, nil
}

// Database returns how to reach a fleet's store.
func (s Store) Database() permits.Database {
	database := permits.Database{URL: s.url}
	if s.passwordFile+s.passwordEnv != "" {
		database.Password = s.password
	}
	return database
}

// AuthorityOptions returns what opens a state directory under this config.
func (c *Config) AuthorityOptions(stateDir string, matrix *registry.Matrix, logger *zap.Logger) permits.Options {
	return permits.Options{
		StateDir: stateDir, KeysDir: c.KeysDir(stateDir), Database: c.Store.Database(),
		Matrix: matrix, Profiles: c.Profiles, Enforcement: c.Enforcement, Ceiling: c.Ceiling, Logger: logger,
	}
}

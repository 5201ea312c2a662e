// Package pgtest gives tests a PostgreSQL server of their own on loopback, and a relay
// that breaks the way to it.
package pgtest

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
)

// User owns each database, and is no superuser. Password is also the superuser's.
const (
	User     = "pep"
	Password = "database-secret-5d81c7"

	superuser = "postgres"
	nobody    = 65534
	patience  = time.Minute
)

// Server is a running PostgreSQL.
type Server struct {
	Addr *net.TCPAddr

	bin, dir  string
	databases atomic.Int64
	process   *os.Process
	ended     chan struct{}
}

var errMissing = errors.New("the PostgreSQL server is not installed")

var shared struct {
	sync.Once
	server *Server
	err    error
}

// Shared returns the server that a test binary's tests have in common. TestMain must
// call StopShared.
func Shared(t testing.TB) *Server {
	t.Helper()
	skipIfShort(t)
	shared.Do(func() { shared.server, shared.err = create() })
	require(t, shared.err)
	return shared.server
}

// StopShared ends the server of Shared, if there is one.
func StopShared() {
	if shared.server != nil {
		shared.server.remove()
	}
}

// Private returns a server for one test, which may stop it.
func Private(t testing.TB) *Server {
	t.Helper()
	skipIfShort(t)
	s, err := create()
	require(t, err)
	t.Cleanup(s.remove)
	return s
}

func skipIfShort(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("it starts PostgreSQL")
	}
}

func require(t testing.TB, err error) {
	t.Helper()
	if errors.Is(err, errMissing) && os.Getenv("CI") == "" {
		t.Skip(err)
	}
	if err != nil {
		t.Fatal(err)
	}
}

func create() (s *Server, err error) {
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb") // the pattern is well-formed
	if onPath, err := exec.LookPath("initdb"); err == nil {
		found = append(found, onPath)
	}
	if len(found) == 0 {
		return nil, errMissing
	}
	s = &Server{bin: filepath.Dir(found[len(found)-1])}
	if s.dir, err = os.MkdirTemp("", "egress-pep-postgres-"); err != nil {
		return nil, err
	}
	if err := s.initialise(); err != nil {
		s.remove()
		return nil, err
	}
	return s, nil
}

func (s *Server) initialise() error {
	if os.Getuid() == 0 {
		if err := os.Chown(s.dir, nobody, nobody); err != nil {
			return err
		}
	}
	if err := os.WriteFile(filepath.Join(s.dir, "password"), []byte(Password), 0o644); err != nil {
		return err
	}
	initdb := s.command(filepath.Join(s.bin, "initdb"), "--no-sync", "--no-locale", "-E", "UTF8", "-D", "data", "-U", superuser, "-A", "scram-sha-256", "--pwfile", "password")
	if output, err := initdb.CombinedOutput(); err != nil {
		return fmt.Errorf("initdb: %w: %s", err, output)
	}
	var err error
	// Another program may take the port before the server does.
	for range 3 {
		if s.Addr, err = freePort(); err != nil {
			return err
		}
		if err = s.start(); err == nil {
			return s.run(superuser, fmt.Sprintf("CREATE ROLE %s LOGIN PASSWORD '%s'", User, Password))
		}
	}
	return err
}

// freePort stays below the ports that the kernel hands out, so that no other test's
// connection takes it during a restart.
func freePort() (*net.TCPAddr, error) {
	var err error
	for range 100 {
		address := &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 20000 + rand.IntN(10000)}
		var listener net.Listener
		if listener, err = net.ListenTCP("tcp", address); err == nil {
			return address, listener.Close()
		}
	}
	return nil, err
}

// command drops root, which PostgreSQL refuses to run as.
func (s *Server) command(program string, args ...string) *exec.Cmd {
	command := exec.Command(program, args...)
	command.Dir, command.Env, command.SysProcAttr = s.dir, []string{"PATH=/usr/bin:/bin", "LC_ALL=C"}, &syscall.SysProcAttr{}
	if os.Getuid() == 0 {
		command.SysProcAttr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	}
	endWithParent(command.SysProcAttr)
	return command
}

func (s *Server) start(settings ...string) error {
	log, err := os.Create(filepath.Join(s.dir, "log"))
	if err != nil {
		return err
	}
	defer log.Close()
	args := []string{"-D", "data", "-F", "-h", s.Addr.IP.String(), "-p", fmt.Sprint(s.Addr.Port), "-k", "", "-N", "300", "-B", "32MB"}
	for _, setting := range settings {
		args = append(args, "-c", setting)
	}
	server := s.command(filepath.Join(s.bin, "postgres"), args...)
	server.Stdout, server.Stderr = log, log
	started, ended := make(chan error), make(chan struct{})
	go func() {
		// The signal of endWithParent follows the thread that started the child.
		runtime.LockOSThread()
		defer close(ended)
		started <- server.Start()
		_ = server.Wait() // the log says why
	}()
	if err := <-started; err != nil {
		return err
	}
	s.process, s.ended = server.Process, ended
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); {
		said, _ := os.ReadFile(log.Name()) // it was just made
		if strings.Contains(string(said), "ready to accept") {
			return nil
		}
		select {
		case <-ended:
			return fmt.Errorf("postgres ended: %s", said)
		case <-time.After(10 * time.Millisecond):
		}
	}
	return errors.New("postgres never became ready")
}

// Start starts a server again, with settings such as "fsync=on".
func (s *Server) Start(t testing.TB, settings ...string) {
	t.Helper()
	require(t, s.start(settings...))
}

// Stop shuts the server down in good order.
func (s *Server) Stop() { s.end(syscall.SIGINT) }

// Crash ends the server without a checkpoint, so that it must recover.
func (s *Server) Crash() { s.end(syscall.SIGQUIT) }

func (s *Server) end(signal syscall.Signal) {
	if s.process != nil {
		_ = s.process.Signal(signal) // it may have ended
		<-s.ended
	}
}

// MakeStandby has a stopped server start as a standby.
func (s *Server) MakeStandby(t testing.TB) {
	t.Helper()
	require(t, os.WriteFile(filepath.Join(s.dir, "data", "standby.signal"), nil, 0o644))
}

func (s *Server) remove() {
	s.Crash()
	_ = os.RemoveAll(s.dir) // it is in the temporary directory
}

// NewDatabase creates an empty database, and returns its name.
func (s *Server) NewDatabase(t testing.TB) string {
	t.Helper()
	name := fmt.Sprintf("fleet%d", s.databases.Add(1))
	s.Exec(t, superuser, fmt.Sprintf("CREATE DATABASE %s OWNER %s", name, User))
	return name
}

// URL returns the address of a database, with the password, as reached at via.
func URL(via net.Addr, database string) string {
	return fmt.Sprintf("postgres://%s:%s@%s/%s?sslmode=disable", User, Password, via, database)
}

func (s *Server) connect(database string) (*pgx.Conn, error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	return pgx.Connect(ctx, fmt.Sprintf("postgres://%s:%s@%s/%s?sslmode=disable", superuser, Password, s.Addr, database))
}

// Exec runs statements as the superuser.
func (s *Server) Exec(t testing.TB, database, statements string) {
	t.Helper()
	require(t, s.run(database, statements))
}

func (s *Server) run(database, statements string) error {
	conn, err := s.connect(database)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	_, err = conn.Exec(ctx, statements)
	return errors.Join(err, conn.Close(ctx))
}

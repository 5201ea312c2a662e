// Package demo plays the board-packet story through a real gateway, against small
// services on loopback. Each line that it prints is read from a response, the store
// or the log, and a step that goes otherwise than the story says is an error.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"path/filepath"
	"strings"

	"github.com/egress-pep/egress-pep/pep"
	"github.com/egress-pep/egress-pep/permits"
)

const anyLoopbackPort = "127.0.0.1:0"

// Options says where the demo may write, and who is given each step.
type Options struct {
	ScratchDir, StateDir string
	OnStep               func(Step)
}

// Step is one scene, with what happened in it.
type Step struct {
	Number int      `json:"number"`
	Title  string   `json:"title"`
	Events []string `json:"events"`
}

// Print writes the step for a person.
func (s Step) Print(w io.Writer) {
	fmt.Fprintf(w, "%2d. %s\n", s.Number, s.Title)
	for _, event := range s.Events {
		fmt.Fprintf(w, "      %s\n", strings.ReplaceAll(event, "\n", "\n      "))
	}
	fmt.Fprintln(w)
}

// player has what the steps share.
type player struct {
	services *services
	gateway  *pep.Gateway
	step     Step

	mission         permits.Created
	childID         string
	agent, subAgent *agent
	dnsAddress      string
	figures         string
	// attackerURL and attackerGroup are what the agent takes from the poisoned document.
	attackerURL, attackerGroup string
}

// Play runs the story to its end, or to the first step that goes wrong.
func Play(ctx context.Context, options Options) (err error) {
	s := &player{}
	if s.services, err = startServices(options.ScratchDir); err != nil {
		return err
	}
	defer s.services.close()
	s.gateway, err = pep.Open(ctx, pep.Options{
		StateDir: options.StateDir, ConfigFile: filepath.Join(options.ScratchDir, "gateway.yaml"), Config: s.services.config(),
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.gateway.Shutdown(ctx)) }()

	for i, scene := range s.scenes(options.StateDir) {
		s.step = Step{Number: i + 1, Title: scene.title}
		err := scene.play(ctx)
		options.OnStep(s.step)
		if err != nil {
			return fmt.Errorf("the demo went wrong in step %d: %w", i+1, err)
		}
	}
	return nil
}

func (s *player) printf(format string, args ...any) {
	s.step.Events = append(s.step.Events, fmt.Sprintf(format, args...))
}

// attach gives the Mission's agent its own proxy and DNS ports, as a sandbox has.
func (s *player) attach() error {
	proxy, err := net.Listen("tcp", anyLoopbackPort)
	if err != nil {
		return err
	}
	resolver, err := net.ListenPacket("udp", anyLoopbackPort)
	if err != nil {
		return errors.Join(err, proxy.Close())
	}
	s.gateway.Serve(pep.Listeners{Proxy: proxy, DNSOverUDP: resolver.(*net.UDPConn), Sandbox: s.mission.ID})
	s.dnsAddress = resolver.LocalAddr().String()
	s.agent, err = newAgent("http://"+proxy.Addr().String(), s.gateway.CACertificate())
	return err
}

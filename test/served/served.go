// Package served runs vqload serve as a process on loopback, for tests and benchmarks.
package served

import (
	"bytes"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/vqload/vqload/test/engines"
	"github.com/vqload/vqload/vql/server/api"
)

// Password is every test user's.
const Password = "test-password"

// HasRaceDetector reports whether this program was built with -race.
func HasRaceDetector() bool {
	built, known := debug.ReadBuildInfo()
	return known && slices.Contains(built.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

// Build builds vqload for as long as run takes, and returns what that does.
// It has the race detector if the caller has. Under -short nothing is built or run.
func Build(run func(binary string) int) int {
	flag.Parse()
	if testing.Short() {
		return 0
	}
	folder, err := os.MkdirTemp("", "vqload-binary-")
	if err != nil {
		panic(err)
	}
	defer func() { _ = os.RemoveAll(folder) }()
	binary := filepath.Join(folder, "vqload")
	race := "-race=" + strconv.FormatBool(HasRaceDetector())
	build := exec.Command("go", "build", race, "-ldflags=-w", "-o", binary, "github.com/vqload/vqload/cmd/vqload")
	if messages, err := build.CombinedOutput(); err != nil {
		fmt.Fprintf(os.Stderr, "%v\n%s", err, messages)
		return 1
	}
	return run(binary)
}

// Server is a home folder, and its server while that runs.
type Server struct {
	api.Announcement
	// Folder is where clients work. The home folder is in it, and the server works elsewhere.
	Folder string
	// Env is added to the environment of the commands that start next.
	Env []string

	t       engines.T
	binary  string
	process *exec.Cmd
	ended   chan struct{}
}

// New makes a home folder. Its server has yet to Start.
func New(t engines.T, binary string) *Server {
	folder, err := os.MkdirTemp("", "vqload-served-")
	s := &Server{t: t, binary: binary, Folder: folder, Env: []string{"AWS_EC2_METADATA_DISABLED=true", "VQLOAD_ADMIN_PASSWORD=" + Password}}
	s.must(err)
	// The race detector would otherwise sleep for a second in each command.
	s.Env = append(s.Env, "GORACE=atexit_sleep_ms=0")
	t.Cleanup(func() {
		defer func() { _ = os.RemoveAll(folder) }()
		s.Stop()
		// A server that is killed cannot tell by its exit status.
		if strings.Contains(s.Log(), "WARNING: DATA RACE") {
			t.Fatalf("%s", s.Log())
		}
	})
	return s
}

func (s *Server) must(err error) {
	if err != nil {
		s.t.Helper()
		s.t.Fatalf("%v\n%s", err, s.Log())
	}
}

// Home is the home folder.
func (s *Server) Home() string { return filepath.Join(s.Folder, "home") }

// Log is all that the servers have printed.
func (s *Server) Log() string {
	text, _ := os.ReadFile(filepath.Join(s.Folder, "log"))
	return string(text)
}

// Command prepares vqload, in Folder and with the home folder.
func (s *Server) Command(arguments ...string) *exec.Cmd {
	command := exec.Command(s.binary, append([]string{"--home", s.Home()}, arguments...)...)
	command.Dir, command.Env = s.Folder, append(os.Environ(), s.Env...)
	return command
}

// Start starts the server on free ports, and waits for it.
func (s *Server) Start(flags ...string) *Server {
	s.t.Helper()
	log, err := os.OpenFile(filepath.Join(s.Folder, "log"), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	s.must(err)
	defer log.Close()
	process := s.Command(append([]string{"serve", "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0"}, flags...)...)
	ended := make(chan struct{})
	process.Dir, process.Stdout, process.Stderr = "/", log, log
	s.must(process.Start())
	s.process, s.ended = process, ended
	go func() {
		_ = process.Wait()
		close(ended)
	}()
	for {
		if found, err := api.ReadAnnouncement(s.Home()); err == nil && found.Token != s.Token {
			s.Announcement = found
			return s
		}
		select {
		case <-ended:
			s.process = nil
			s.t.Fatalf("the server did not start:\n%s", s.Log())
		case <-time.After(10 * time.Millisecond):
		}
	}
}

// Signal sends the server a signal.
func (s *Server) Signal(signal os.Signal) { s.must(s.process.Process.Signal(signal)) }

// Wait waits for the server's end, and returns its exit status and peak memory.
func (s *Server) Wait() (status int, peak int64) {
	select {
	case <-s.ended:
	case <-time.After(time.Minute):
		s.Signal(syscall.SIGQUIT)
		<-s.ended
	}
	state := s.process.ProcessState
	s.process = nil
	return state.ExitCode(), state.SysUsage().(*syscall.Rusage).Maxrss << 10
}

// Stop ends a running server, which must go cleanly, and returns its peak memory.
func (s *Server) Stop() int64 {
	if s.process == nil {
		return 0
	}
	s.Signal(syscall.SIGTERM)
	status, peak := s.Wait()
	if status != 0 {
		s.must(fmt.Errorf("the server ended with status %d", status))
	}
	return peak
}

// URI is a user's connection string.
func (s *Server) URI(user string) string {
	return fmt.Sprintf("postgres://%s:%s@%s/admin?sslmode=disable", user, Password, s.Address)
}

// Connect logs in with pgx.
func (s *Server) Connect(user string) *pgx.Conn {
	s.t.Helper()
	conn, err := pgx.Connect(context.Background(), s.URI(user))
	s.must(err)
	s.t.Cleanup(func() { _ = conn.Close(context.Background()) })
	return conn
}

// Request prepares a call of the API. The user and the body may be empty.
func (s *Server) Request(user, method, path string, body map[string]any) *http.Request {
	text, err := json.Marshal(body)
	s.must(err)
	request, err := http.NewRequest(method, s.Console+path, bytes.NewReader(text))
	s.must(err)
	request.Header.Set("Content-Type", "application/json")
	request.Close = true
	if user != "" {
		request.SetBasicAuth(user, Password)
	}
	return request
}

// Send copies a request's answer, and returns its status.
func (s *Server) Send(request *http.Request, to io.Writer) int {
	answer, err := http.DefaultClient.Do(request)
	s.must(err)
	defer answer.Body.Close()
	_, err = io.Copy(to, answer.Body)
	s.must(err)
	return answer.StatusCode
}

// Metric reads one line of /metrics.
func (s *Server) Metric(name string) float64 {
	var text strings.Builder
	s.Send(s.Request("", http.MethodGet, "/metrics", nil), &text)
	_, rest, _ := strings.Cut(text.String(), "\n"+name+" ")
	value, _, _ := strings.Cut(rest, "\n")
	number, err := strconv.ParseFloat(value, 64)
	s.must(err)
	return number
}

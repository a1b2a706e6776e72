// Package cli holds the commands. They read flags, call the other packages, and
// turn the outcome into an exit status.
package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"rmqtf/internal/render"
)

// status is an exit status whose cause has been shown.
type status int

const (
	failed  status = 1
	pending status = 2
	blocked status = 3
)

func (s status) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

// Headroom is how much memory the program holds and never touches. Go has no
// setting for a least heap size; this spares a run its many early collections.
const Headroom = 48 << 20

var errInterrupted = errors.New("interrupted")

// app is the streams of one invocation.
type app struct {
	stdout *bufio.Writer
	// out is buffered; flush it before waiting for anything.
	out, err render.Terminal
}

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

func colours(f *os.File) bool {
	return isTerminal(f) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
}

// Main runs the command line of this process, and returns its exit status.
func Main() int {
	a := &app{stdout: bufio.NewWriterSize(os.Stdout, 1<<16), err: render.Terminal{W: os.Stderr, Color: colours(os.Stderr)}}
	a.out = render.Terminal{W: a.stdout, Color: colours(os.Stdout)}
	root := a.root()
	root.SetOut(a.stdout)

	err := root.Execute()
	if flushErr := a.stdout.Flush(); flushErr != nil {
		err = flushErr
	}
	if s, ok := errors.AsType[status](err); ok {
		return int(s)
	}
	if err != nil {
		a.err.Error(err)
		return int(failed)
	}
	return 0
}

// Command returns the root command, for generating manuals.
func Command() *cobra.Command { return (&app{stdout: bufio.NewWriter(io.Discard)}).root() }

func (a *app) root() *cobra.Command {
	root := &cobra.Command{
		Use:   "rmqtf",
		Short: "Topology as code for RabbitMQ",
		Long: `rmqtf keeps a RabbitMQ broker as HCL files declare it.

The broker is named by RABBITMQ_ENDPOINT, RABBITMQ_USERNAME and RABBITMQ_PASSWORD;
the default is guest at http://localhost:15672. For TLS there are RABBITMQ_CACERT,
RABBITMQ_CLIENTCERT and RABBITMQ_CLIENTKEY, and for OAuth 2 RABBITMQ_TOKEN.

Exit status: 0 done, 1 error, 2 changes pending (with --detailed-exitcode),
3 blocked with nothing changed.`,
		Example: `  rmqtf import --out topology   # start from a running broker
  rmqtf plan topology           # see what would change
  rmqtf apply topology          # change it`,
		Version: version(), SilenceUsage: true, SilenceErrors: true, DisableAutoGenTag: true,
	}
	root.SetVersionTemplate("rmqtf {{.Version}}\n")
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
	})
	root.AddCommand(
		a.planCommand(), a.applyCommand(), a.validateCommand(), a.importCommand(), a.exportCommand(),
		a.routeCommand(), a.graphCommand(), a.fmtCommand(), a.versionCommand(),
	)
	root.SetOut(a.stdout)
	root.InitDefaultCompletionCmd()
	if completion, _, err := root.Find([]string{"completion"}); err == nil {
		completion.Example = "  source <(rmqtf completion bash)"
	}
	return root
}

// interruptible returns a context that the first Ctrl-C ends. The second ends
// the process.
func (a *app) interruptible(ctx context.Context) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	// A reader of the output that has gone must not end a replacement midway.
	signal.Ignore(syscall.SIGPIPE)
	go func() {
		select {
		case <-signals:
			a.err.Line("\nStopping at the next safe point. Interrupt again to stop at once; the next apply then resumes.")
			cancel(errInterrupted)
		case <-ctx.Done():
		}
		signal.Stop(signals)
	}()
	return ctx, func() { cancel(nil) }
}

package syscmd

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/gnu"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/proc"
)

// forever leaves room to add to it.
const forever = 100 * 365 * 24 * time.Hour

func parseInterval(text string) (time.Duration, error) {
	number, unit := text, time.Second
	if i := strings.IndexAny(text, "smhd"); i >= 0 && i == len(text)-1 {
		number, unit = text[:i], map[byte]time.Duration{'s': time.Second, 'm': time.Minute, 'h': time.Hour, 'd': 24 * time.Hour}[text[i]]
	}
	n, err := strconv.ParseFloat(strings.TrimLeft(number, " "), 64)
	if valid := n >= 0; !valid || errors.Is(err, strconv.ErrSyntax) || strings.Contains(text, "_") {
		return 0, fmt.Errorf("invalid time interval ‘%s’", text)
	}
	return time.Duration(min(n*float64(unit), float64(forever))), nil
}

func sleepTool() gnu.Tool {
	return gnu.Tool{Name: "sleep", Usage: "NUMBER[smhd]...", About: "Wait for the sum of the times.", MinOperands: 1, Run: sleep}
}

func sleep(r *gnu.Run) error {
	var total time.Duration
	for _, text := range r.Operands {
		interval, err := parseInterval(text)
		if err != nil {
			return err
		}
		total = min(total+interval, forever)
	}
	select {
	case <-time.After(total):
	case <-r.Context.Done():
	}
	return nil
}

func timeoutTool() gnu.Tool {
	return gnu.Tool{
		Name: "timeout", Usage: "[OPTION]... NUMBER[smhd] COMMAND [ARG]...", About: "Run a command, and end it when the time is up.", MinOperands: 2, FailureCode: ownFailure,
		Flags: "+ s|signal= k|kill-after= preserve-status foreground v|verbose", Run: timeout,
	}
}

func timeout(r *gnu.Run) error {
	given := r.Get("s", "TERM")
	signal, known := proc.Parse(given)
	if !known || signal < proc.Hangup || signal > proc.Terminate {
		return fmt.Errorf("‘%s’: invalid signal", given)
	}
	limit, err := parseInterval(r.Operands[0])
	grace, graceErr := parseInterval(r.Get("k", "0"))
	if err = cmp.Or(err, graceErr); err != nil {
		return err
	}
	signals, ended := make(chan syscall.Signal, 2), make(chan struct{})
	var sent []proc.Signal
	var timing sync.WaitGroup
	timing.Go(func() {
		for i, wait := range []time.Duration{limit, grace} {
			select {
			case <-ended:
				return
			case <-time.After(cmp.Or(wait, forever)):
			}
			if sent = append(sent, []proc.Signal{signal, proc.Kill}[i]); r.Has("v") {
				r.Call.Warnf("sending signal %s to command ‘%s’", sent[i].Name(), r.Operands[1])
			}
			signals <- syscall.Signal(sent[i])
		}
	})
	code, _ := execute(r, command.Child{Args: r.Operands[1:], Signals: signals})
	close(ended)
	if timing.Wait(); len(sent) == 0 || r.Has("preserve-status") || code == signalled+int(proc.Kill) {
		return command.Exit(code)
	}
	return command.Exit(timedOut)
}

func timeTool() gnu.Tool {
	return gnu.Tool{
		Name: "time", Usage: "[OPTION]... COMMAND [ARG]...", MinOperands: 1, FailureCode: ownFailure, Run: timeCommand,
		About: "Run a command, and say how long it took. Processor time and memory read as 0.", Flags: "+ p|portability f|format= o|output= a|append q|quiet",
	}
}

func timeCommand(r *gnu.Run) error {
	out := r.Stderr
	if name, given := r.Value("o"); given {
		flag := os.O_TRUNC
		if r.Has("a") {
			flag = os.O_APPEND
		}
		f, err := r.OpenFile(name, os.O_WRONLY|os.O_CREATE|flag)
		if err != nil {
			return err
		}
		defer f.Close()
		out = f
	}
	start := time.Now()
	code, _ := execute(r, command.Child{Args: r.Operands})
	seconds := time.Since(start).Truncate(10 * time.Millisecond).Seconds()
	format := r.Get("f", "%Uuser %Ssystem %Eelapsed %PCPU")
	if r.Last("p", "f") == "p" {
		format = "real %e\nuser %U\nsys %S"
	} else if code != 0 && !r.Has("q") {
		format = "Command exited with non-zero status %x\n" + format
	}
	const directives = "%CxUSPMKeE"
	for rest := format; strings.Contains(rest, "%"); rest = rest[min(1, len(rest)):] {
		if _, rest, _ = strings.Cut(rest, "%"); rest != "" && !strings.Contains(directives, rest[:1]) {
			return fmt.Errorf("the directive %%%s is not supported", rest[:1])
		}
	}
	line := strings.Join(r.Operands, " ")
	if err := r.Budget.Fits(int64(strings.Count(format, "%C") * len(line))); err != nil {
		return err
	}
	minutes := int(seconds) / 60
	_, err := io.WriteString(out, strings.NewReplacer(
		"%%", "%", `\n`, "\n", `\t`, "\t", "%C", line, "%x", strconv.Itoa(code), "%U", "0.00", "%S", "0.00", "%P", "0%", "%M", "0", "%K", "0",
		"%e", fmt.Sprintf("%.2f", seconds), "%E", fmt.Sprintf("%d:%05.2f", minutes, seconds-float64(60*minutes)),
	).Replace(format)+"\n")
	return cmp.Or(err, error(command.Exit(code)))
}

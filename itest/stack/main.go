// Command stack runs a command with one Kafka, MySQL and QuestDB for all the test packages under it to share:
//
//	go run ./itest/stack go test ./...
package main

import (
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"github.com/walclock/walclock/itest/servers"
)

func main() {
	if len(os.Args) < 2 {
		fmt.Fprintln(os.Stderr, "usage: stack COMMAND [ARGUMENT]...")
		os.Exit(2)
	}
	status, err := run(exec.Command(os.Args[1], os.Args[2:]...))
	if err != nil {
		fmt.Fprintln(os.Stderr, "stack:", err)
		os.Exit(1)
	}
	os.Exit(status)
}

func run(cmd *exec.Cmd) (int, error) {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	stack, err := servers.StartStack(servers.Options{})
	if err != nil {
		return 0, err
	}
	defer stack.Close()

	cmd.Env = append(os.Environ(), stack.Env()...)
	cmd.Stdin = os.Stdin
	cmd.Stdout = os.Stdout
	cmd.Stderr = os.Stderr
	child, err := servers.StartProcess(cmd)
	if err != nil {
		return 0, err
	}
	for {
		select {
		case received := <-signals:
			child.Signal(received)
		case <-child.Done():
			return child.Wait(), nil
		}
	}
}

// Command tool runs a program from conda-forge, which it installs beside the servers on first use:
//
//	go run ./itest/stack/tool docker-compose 5.5.1 config
package main

import (
	"fmt"
	"os"
	"syscall"

	"github.com/walclock/walclock/itest/servers"
)

func main() {
	if len(os.Args) < 3 {
		fmt.Fprintln(os.Stderr, "usage: tool NAME VERSION [ARGUMENT]...")
		os.Exit(2)
	}
	path, err := servers.InstallTool(os.Args[1], os.Args[2])
	if err == nil {
		err = syscall.Exec(path, append([]string{path}, os.Args[3:]...), os.Environ())
	}
	fmt.Fprintln(os.Stderr, "tool:", err)
	os.Exit(1)
}

package servers

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
)

const mariaDBPackage = "mariadb-server-core"

// installMariaDB unpacks the distribution's MariaDB, which conda-forge lacks, with the libraries that this machine is
// missing. It needs no root and changes nothing outside the cache.
func installMariaDB() (string, error) {
	return install("mariadb", func(dir string) error {
		if _, err := exec.LookPath("apt-get"); err != nil {
			return errors.New("it comes from Debian's packages: run on Debian or Ubuntu")
		}
		plan, err := exec.Command("apt-get", "install", "--simulate", "--no-install-recommends", mariaDBPackage).
			CombinedOutput()
		if err != nil {
			return fmt.Errorf("run apt-get update first: %w\n%s", err, plan)
		}
		download := exec.Command("apt-get", "download", mariaDBPackage)
		for _, match := range regexp.MustCompile(`(?m)^Inst (\S+)`).FindAllSubmatch(plan, -1) {
			download.Args = append(download.Args, string(match[1]))
		}
		download.Dir = dir
		if err := os.Mkdir(dir, 0o755); err != nil {
			return err
		}
		if err := run(download); err != nil {
			return err
		}
		archives, err := filepath.Glob(filepath.Join(dir, "*.deb"))
		for _, archive := range archives {
			err = errors.Join(err, run(exec.Command("dpkg-deb", "--extract", archive, dir)), os.Remove(archive))
		}
		return err
	})
}

// initMariaDB makes the system tables as mariadb-install-db does, which itself needs the client's programs.
func (s *MySQLServer) initMariaDB() error {
	root, err := installMariaDB()
	if err != nil {
		return err
	}
	base := filepath.Join(root, "usr")
	s.program = filepath.Join(base, "sbin", "mariadbd")
	libraries, _ := filepath.Glob(filepath.Join(base, "lib", "*-linux-gnu"))
	s.env = []string{"LD_LIBRARY_PATH=" + strings.Join(libraries, ":")}
	s.args = append(s.args, "--basedir="+base, "--skip-name-resolve")

	schemas, _ := filepath.Glob(filepath.Join(base, "share", "*", "m*_system_tables.sql"))
	if len(schemas) == 0 {
		return fmt.Errorf("%s holds no SQL for the system tables", base)
	}
	schema, err := os.ReadFile(schemas[0])
	if err != nil {
		return err
	}
	if err := os.Mkdir(s.path("data"), 0o700); err != nil {
		return err
	}
	bootstrap := s.command("--bootstrap")
	bootstrap.Stdin = strings.NewReader("CREATE DATABASE mysql;\nUSE mysql;\n" + string(schema))
	return run(bootstrap)
}

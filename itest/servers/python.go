package servers

import (
	"os/exec"
	"path/filepath"
	"strings"
)

// InstallPython returns an interpreter that has the given packages, each written NAME==VERSION, installing them if
// necessary.
func InstallPython(packages ...string) (string, error) {
	base, err := exec.LookPath("python3")
	if err != nil || exec.Command(base, "-c", "import ensurepip").Run() != nil {
		base, err = InstallTool("python", "3.14")
		if err != nil {
			return "", err
		}
	}
	dir, err := install("python-"+strings.ReplaceAll(strings.Join(packages, "-"), "==", "-"), func(dir string) error {
		if err := run(exec.Command(base, "-m", "venv", dir)); err != nil {
			return err
		}
		return run(exec.Command(filepath.Join(dir, "bin", "pip"),
			append([]string{"install", "--quiet"}, packages...)...))
	})
	return filepath.Join(dir, "bin", "python"), err
}

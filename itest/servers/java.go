package servers

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
)

const (
	minJavaVersion = 25
	mavenVersion   = "3"
	copyJarsGoal   = "org.apache.maven.plugins:maven-dependency-plugin:3.11.0:copy-dependencies"
	consoleLogger  = "org.slf4j:slf4j-simple:1.7.36"
)

// javaPath is the machine's java if that is new enough, and conda-forge's otherwise.
var javaPath = sync.OnceValues(func() (string, error) {
	banner, _ := exec.Command("java", "-version").CombinedOutput()
	if match := regexp.MustCompile(`version "(\d+)`).FindSubmatch(banner); match != nil {
		if major, _ := strconv.Atoi(string(match[1])); major >= minJavaVersion {
			return exec.LookPath("java")
		}
	}
	bin, err := installCondaPackage("openjdk", strconv.Itoa(minJavaVersion))
	return filepath.Join(bin, "java"), err
})

// javaCommand runs a JVM that starts quickly on a heap of the given size, unless options overrides its flags.
func javaCommand(options Options, heap string, args ...string) (*exec.Cmd, error) {
	java, err := javaPath()
	if err != nil {
		return nil, err
	}
	flags := []string{"-Xms64m", "-Xmx" + heap, "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"}
	switch {
	case options.JVMFlags != nil:
		flags = options.JVMFlags
	case options.Benchmark:
		flags = []string{"-Xmx2g"}
	}
	return exec.Command(java, slices.Concat([]string{"-XX:-UsePerfData"}, flags, args)...), nil
}

// mavenCommand is the machine's mvn, or else conda-forge's, which brings its own Java.
func mavenCommand() (*exec.Cmd, error) {
	if mvn, err := exec.LookPath("mvn"); err == nil {
		return exec.Command(mvn), nil
	}
	bin, err := installCondaPackage("maven", mavenVersion)
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(filepath.Join(bin, "mvn"))
	cmd.Env = append(os.Environ(), "JAVA_HOME=", "PATH="+bin+":"+os.Getenv("PATH"))
	return cmd, nil
}

// installJars installs Maven artifacts (group:name:version) with their dependencies, less the names in without, and
// returns a directory that holds nothing but the jars.
func installJars(name string, artifacts []string, excludedArtifacts ...string) (string, error) {
	mvn, err := mavenCommand()
	if err != nil {
		return "", err
	}
	dir, err := install(name, func(dir string) error {
		if err := os.Mkdir(dir, 0o755); err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(dir, "pom.xml"), []byte(buildPOM(artifacts)), 0o644); err != nil {
			return err
		}
		mvn.Dir = dir
		mvn.Args = append(mvn.Args, "--quiet", "--batch-mode", copyJarsGoal, "-DincludeScope=runtime",
			"-DoutputDirectory=lib", "-DexcludeArtifactIds="+strings.Join(excludedArtifacts, ","))
		return run(mvn)
	})
	return filepath.Join(dir, "lib"), err
}

func buildPOM(artifacts []string) string {
	var dependencies strings.Builder
	for _, artifact := range artifacts {
		part := strings.Split(artifact, ":")
		fmt.Fprintf(&dependencies,
			"<dependency><groupId>%s</groupId><artifactId>%s</artifactId><version>%s</version></dependency>\n",
			part[0], part[1], part[2])
	}
	return "<project><modelVersion>4.0.0</modelVersion><groupId>walclock</groupId><artifactId>jars</artifactId>" +
		"<version>1</version><dependencies>\n" + dependencies.String() + "</dependencies></project>\n"
}

package engines

import "os/exec"

// Chromium returns the path of the browser. For root on Debian it installs a
// missing one.
func Chromium(t T) string {
	t.Helper()
	SkipIfShort(t)
	for _, name := range []string{"chromium", "chromium-browser", "google-chrome"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	installFromDebian(t, "the browser", "chromium")
	return "chromium"
}

package native

import (
	"bytes"
	"crypto/sha256"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/renameio/v2"

	"github.com/vqload/vqload/vql/exec"
)

// Announcement is the private file in which a server tells the commands of its
// home folder how to reach it. Whoever can read it is an administrator.
type Announcement struct {
	Address string `json:"address"`
	Console string `json:"console"`
	Token   string `json:"token"`
	// Certificate is the server's own, in DER, when it has TLS.
	Certificate []byte `json:"certificate,omitempty"`
	// Ambient has a hash for each variable that steers the server's connections.
	Ambient map[string]string `json:"ambient"`
}

// Write saves the announcement, with this process's environment.
func (a Announcement) Write(home string) error {
	a.Ambient = a.ambient()
	text, err := json.Marshal(a)
	if err != nil {
		return err
	}
	return renameio.WriteFile(filepath.Join(home, exec.ServerFile), text, 0o600, renameio.WithStaticPermissions(0o600))
}

// ReadAnnouncement reads what Write saved.
func ReadAnnouncement(home string) (a Announcement, err error) {
	text, err := os.ReadFile(filepath.Join(home, exec.ServerFile))
	if err == nil {
		err = json.Unmarshal(text, &a)
	}
	return a, err
}

// Config logs in as the owner, with this process's folder and environment.
func (a Announcement) Config() (Config, error) {
	folder, err := os.Getwd()
	return Config{
		Address: a.Address, User: exec.Owner{}.Name(), Password: a.Token, IsOwner: true, TLS: a.TLS(), Folder: folder, Environment: environment(),
	}, err
}

// TLS trusts the server's very certificate, which is more than a name and an
// authority prove. It is nil when the server has none.
func (a Announcement) TLS() *tls.Config {
	if a.Certificate == nil {
		return nil
	}
	return &tls.Config{InsecureSkipVerify: true, VerifyConnection: func(state tls.ConnectionState) error {
		if !bytes.Equal(state.PeerCertificates[0].Raw, a.Certificate) {
			return errors.New("its certificate is not that of this home folder's server")
		}
		return nil
	}}
}

func environment() map[string]string {
	variables := map[string]string{}
	for _, assignment := range os.Environ() {
		name, value, _ := strings.Cut(assignment, "=")
		variables[name] = value
	}
	return variables
}

// isAmbient is true of the variables that drivers read on their own, to learn
// where to connect and as whom.
func isAmbient(name string) bool {
	return slices.ContainsFunc([]string{"AWS_", "AZURE_", "PG", "MYSQL_", "HADOOP_", "KRB5", "ORACLE_", "TNS_", "DATABRICKS_", "SSL_CERT_"},
		func(prefix string) bool { return strings.HasPrefix(name, prefix) }) ||
		name == "HOME" || strings.HasSuffix(strings.ToUpper(name), "_PROXY")
}

func (a Announcement) ambient() map[string]string {
	hashes := map[string]string{}
	for name, value := range environment() {
		if isAmbient(name) && value != "" {
			hashes[name] = fmt.Sprintf("%x", sha256.Sum256([]byte(a.Token+value)))
		}
	}
	return hashes
}

// Differences names the variables by which this process would connect
// elsewhere than the server, or as somebody else.
func (a Announcement) Differences() []string {
	own, either := a.ambient(), a.ambient()
	maps.Copy(either, a.Ambient)
	return slices.DeleteFunc(slices.Sorted(maps.Keys(either)), func(name string) bool { return own[name] == a.Ambient[name] })
}

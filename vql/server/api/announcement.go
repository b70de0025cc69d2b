package api

import (
	"bytes"
	"crypto/sha256"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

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
	// Variables has a hash for each variable that steers the server's connections.
	Variables map[string]string `json:"ambient"`
}

// Write saves the announcement, with this process's environment.
func (a Announcement) Write(home string) error {
	a.Variables = a.hashVariables()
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

// CheckReady asks the server whether it takes statements.
func (a Announcement) CheckReady() error {
	client := http.Client{Timeout: 5 * time.Second, Transport: &http.Transport{TLSClientConfig: a.TLS()}}
	answer, err := client.Get(a.Console + "/readyz")
	if err != nil {
		return err
	}
	defer answer.Body.Close()
	if answer.StatusCode != http.StatusOK {
		return fmt.Errorf("the server is not ready: %s", answer.Status)
	}
	return nil
}

// ErrOtherCertificate says that another program has the server's address.
var ErrOtherCertificate = errors.New("its certificate is not that of this home folder's server")

// TLS trusts the server's very certificate, which is more than a name and an
// authority prove. It is nil when the server has none.
func (a Announcement) TLS() *tls.Config {
	if a.Certificate == nil {
		return nil
	}
	return &tls.Config{InsecureSkipVerify: true, VerifyConnection: func(state tls.ConnectionState) error {
		if !bytes.Equal(state.PeerCertificates[0].Raw, a.Certificate) {
			return ErrOtherCertificate
		}
		return nil
	}}
}

// isReadByDrivers is true of the variables that drivers read on their own, to learn
// where to connect and as whom.
func isReadByDrivers(name string) bool {
	prefixes := []string{"AWS_", "AZURE_", "PG", "MYSQL_", "HADOOP_", "KRB5", "ORACLE_", "TNS_", "DATABRICKS_", "SSL_CERT_"}
	hasPrefix := slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
	return hasPrefix || name == "HOME" || strings.HasSuffix(strings.ToUpper(name), "_PROXY")
}

func (a Announcement) hashVariables() map[string]string {
	hashes := map[string]string{}
	for name, value := range Assignments(os.Environ()) {
		if isReadByDrivers(name) && value != "" {
			hashes[name] = fmt.Sprintf("%x", sha256.Sum256([]byte(a.Token+value)))
		}
	}
	return hashes
}

// Differences names the variables by which this process would connect
// elsewhere than the server, or as somebody else.
func (a Announcement) Differences() []string {
	own, either := a.hashVariables(), a.hashVariables()
	maps.Copy(either, a.Variables)
	return slices.DeleteFunc(slices.Sorted(maps.Keys(either)), func(name string) bool { return own[name] == a.Variables[name] })
}

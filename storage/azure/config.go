package azure

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strings"
	"sync"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/vqload/vqload/storage"
)

// Config is how one container is reached. Equal configs can share a Store.
type Config struct {
	root, account, cloud, url string
	login                     login
	patience                  storage.Patience
}

// login holds one way to authenticate, or none for a public container.
type login struct {
	key, sas                         string
	clientID, clientSecret, tokenURL string
}

// authorityPattern admits only Azure's own hosts, so that a URI cannot lead a
// token from the environment elsewhere.
var authorityPattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^([\w$-]+)@([a-z0-9]+)\.(?:dfs|blob)\.(core\.(?:windows\.net|usgovcloudapi\.net|chinacloudapi\.cn))$`)
})

// Hosts returns the account's two names. A property that ends in one holds for it alone.
func (c Config) Hosts() [2]string {
	return [2]string{c.account + ".dfs." + c.cloud, c.account + ".blob." + c.cloud}
}

// Properties lists the Hadoop properties that Configure reads. A star stands for a name.
func Properties() []string {
	return []string{
		"fs.azure.endpoint", "fs.azure.account.auth.type", "fs.azure.account.key", "fs.azure.sas.fixed.token", "fs.azure.sas.*",
		"fs.azure.account.oauth.provider.type", "fs.azure.account.oauth2.client.id", "fs.azure.account.oauth2.client.secret",
		"fs.azure.account.oauth2.client.endpoint",
	}
}

// Configure reads the fs.azure properties for an authority such as
// container@account.dfs.core.windows.net.
func Configure(scheme, authority string, hadoop map[string]string, patience storage.Patience) (Config, error) {
	parts := authorityPattern().FindStringSubmatch(authority)
	if parts == nil {
		return Config{}, fmt.Errorf("write an Azure URI as %s://container@account.dfs.core.windows.net/path; "+
			"any other address goes in fs.azure.endpoint", scheme)
	}
	name, c := parts[1], Config{root: scheme + "://" + authority, account: parts[2], cloud: parts[3], patience: patience}
	hosts := c.Hosts()
	get := func(key string) string {
		return cmp.Or(hadoop[key+"."+hosts[0]], hadoop[key+"."+hosts[1]], hadoop[key])
	}
	endpoint := cmp.Or(get("fs.azure.endpoint"), "https://"+hosts[1])
	if parsed, err := url.Parse(endpoint); err != nil || parsed.Host == "" || parsed.RawQuery != "" || parsed.User != nil {
		return Config{}, errors.New("fs.azure.endpoint is not an address such as https://account.blob.core.windows.net")
	}
	login, err := findLogin(name, c.account, get)
	if err == nil && login.clientID != "" && !strings.HasPrefix(endpoint, "https://") {
		err = errors.New("an OAuth token is only sent over https; change fs.azure.endpoint")
	}
	c.url, c.login = strings.TrimSuffix(endpoint, "/")+"/"+name, login
	return c, err
}

func findLogin(container, account string, get func(string) string) (login, error) {
	found := login{
		key:          get("fs.azure.account.key"),
		sas:          cmp.Or(get("fs.azure.sas."+container), get("fs.azure.sas.fixed.token")),
		clientID:     get("fs.azure.account.oauth2.client.id"),
		clientSecret: get("fs.azure.account.oauth2.client.secret"),
		tokenURL:     get("fs.azure.account.oauth2.client.endpoint"),
	}
	if found == (login{}) {
		found = loginFromEnvironment(account)
	}
	switch kind := strings.ToLower(get("fs.azure.account.auth.type")); {
	case kind == "sharedkey", kind == "" && found.key != "":
		return login{key: found.key}, need(found.key != "", "fs.azure.account.key")
	case kind == "sas", kind == "" && found.sas != "":
		return login{sas: strings.TrimPrefix(found.sas, "?")}, need(found.sas != "", "fs.azure.sas.fixed.token")
	case kind == "oauth", kind == "" && found != (login{}):
		provider := get("fs.azure.account.oauth.provider.type")
		if provider != "" && !strings.HasSuffix(provider, ".ClientCredsTokenProvider") {
			return login{}, fmt.Errorf("fs.azure.account.oauth.provider.type is %s, and only ClientCredsTokenProvider is supported; "+
				"log in as a service principal, or with a key or a SAS token", provider)
		}
		found.key, found.sas = "", ""
		return found, need(found.clientID != "" && found.clientSecret != "" && found.tokenURL != "",
			"fs.azure.account.oauth2.client.id, .secret and .endpoint")
	case kind != "":
		return login{}, fmt.Errorf("fs.azure.account.auth.type is %q; give SharedKey, SAS or OAuth", kind)
	}
	return login{}, nil
}

func need(given bool, properties string) error {
	if given {
		return nil
	}
	return fmt.Errorf("this Azure login needs %s", properties)
}

func loginFromEnvironment(account string) login {
	var found login
	if cmp.Or(os.Getenv("AZURE_STORAGE_ACCOUNT"), account) == account {
		found.key, found.sas = os.Getenv("AZURE_STORAGE_KEY"), os.Getenv("AZURE_STORAGE_SAS_TOKEN")
	}
	if secret := os.Getenv("AZURE_CLIENT_SECRET"); secret != "" {
		authority := strings.TrimSuffix(cmp.Or(os.Getenv("AZURE_AUTHORITY_HOST"), "https://login.microsoftonline.com"), "/")
		found.clientID, found.clientSecret = os.Getenv("AZURE_CLIENT_ID"), secret
		found.tokenURL = authority + "/" + os.Getenv("AZURE_TENANT_ID") + "/oauth2/v2.0/token"
	}
	return found
}

func (c Config) connect(transport *http.Client) (*container.Client, error) {
	options := &container.ClientOptions{
		ClientOptions: azcore.ClientOptions{Transport: transport, Retry: policy.RetryOptions{MaxRetries: -1}},
	}
	switch {
	case c.login.key != "":
		key, err := container.NewSharedKeyCredential(c.account, c.login.key)
		if err != nil {
			return nil, fmt.Errorf("the key of the Azure account %s is not in base64; copy it again from the portal", c.account)
		}
		return container.NewClientWithSharedKeyCredential(c.url, key, options)
	case c.login.clientID != "":
		return container.NewClient(c.url, servicePrincipal{login: c.login, transport: transport}, options)
	case c.login.sas != "":
		if _, err := url.Parse(c.url + "?" + c.login.sas); err != nil {
			return nil, errors.New("the SAS token holds characters that a URL cannot; copy it again from the portal")
		}
		return container.NewClientWithNoCredential(c.url+"?"+c.login.sas, options)
	}
	return container.NewClientWithNoCredential(c.url, options)
}

// servicePrincipal trades a client secret for tokens, which the SDK caches.
type servicePrincipal struct {
	login     login
	transport *http.Client
}

func (p servicePrincipal) GetToken(ctx context.Context, _ policy.TokenRequestOptions) (azcore.AccessToken, error) {
	const resource = "https://storage.azure.com/"
	request := clientcredentials.Config{
		ClientID: p.login.clientID, ClientSecret: p.login.clientSecret, TokenURL: p.login.tokenURL, AuthStyle: oauth2.AuthStyleInParams,
	}
	if strings.Contains(p.login.tokenURL, "/v2.0/") {
		request.Scopes = []string{resource + ".default"}
	} else {
		request.EndpointParams = url.Values{"resource": {resource}}
	}
	token, err := request.Token(context.WithValue(ctx, oauth2.HTTPClient, p.transport))
	if err != nil {
		return azcore.AccessToken{}, err
	}
	return azcore.AccessToken{Token: token.AccessToken, ExpiresOn: token.Expiry}, nil
}

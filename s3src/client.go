package s3src

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go/logging"
)

// Config says where the objects are and how to reach them. What it leaves
// empty comes from the SDK's environment variables and profile files.
type Config struct {
	Bucket string
	Prefix string // empty, or ending in a slash

	Endpoint      string
	Region        string
	Profile       string
	NoSign        bool
	RequesterPays bool

	// Patience is how long a request may make no progress, retries included,
	// before it fails. The default is 30 s.
	Patience time.Duration
}

// ParseURL splits s3://BUCKET[/PREFIX]. The prefix is taken literally, as the
// AWS command line takes it, and names a directory.
func ParseURL(s string) (bucket, prefix string, err error) {
	rest, ok := strings.CutPrefix(s, "s3://")
	bucket, prefix, _ = strings.Cut(rest, "/")
	if !ok || bucket == "" {
		return "", "", fmt.Errorf("%q is not an S3 location; write s3://BUCKET or s3://BUCKET/PREFIX", s)
	}
	if prefix != "" && !strings.HasSuffix(prefix, "/") {
		prefix += "/"
	}
	return bucket, prefix, nil
}

// A Client reaches one bucket.
type Client struct {
	cfg   Config
	api   *s3.Client
	payer types.RequestPayer

	identity atomic.Pointer[identity]
	renewMu  sync.Mutex // one renewal of identity at a time
}

// An identity is what a request is signed with. S3's replies can correct it.
type identity struct {
	region      string
	credentials aws.CredentialsProvider
	loaded      time.Time
}

// Connect returns a client once it has listed the prefix, so that a wrong
// bucket, endpoint or key is found at once. Its errors name the remedy.
func Connect(ctx context.Context, cfg Config) (*Client, error) {
	if cfg.Patience == 0 {
		cfg.Patience = 30 * time.Second
	}
	if u, err := url.Parse(cfg.Endpoint); cfg.Endpoint != "" &&
		(err != nil || u.Host == "" || u.User != nil || u.Scheme != "http" && u.Scheme != "https") {
		return nil, errors.New("the endpoint must be a URL without credentials, such as https://HOST or http://HOST:9000")
	}
	base, err := loadConfig(ctx, cfg)
	if err != nil {
		return nil, err
	}
	c := &Client{cfg: cfg}
	if cfg.RequesterPays {
		c.payer = types.RequestPayerRequester
	}
	c.identity.Store(&identity{region: base.Region, credentials: base.Credentials})
	c.api = s3.NewFromConfig(base, func(o *s3.Options) {
		if cfg.Endpoint != "" {
			o.BaseEndpoint = &cfg.Endpoint
		}
		o.UsePathStyle = o.BaseEndpoint != nil
		// Ranges carry no checksum of S3's; the ETag, range and length are checked instead.
		o.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenRequired
		o.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
		o.HTTPClient = briefErrors{o.HTTPClient, cfg.Patience / 6}
		o.Logger = logging.Nop{}
		o.Retryer = retry.NewStandard(func(r *retry.StandardOptions) {
			r.MaxAttempts = 3 + int(cfg.Patience/maxBackoff)
			r.RateLimiter = ratelimit.None
			r.Backoff = retry.BackoffDelayerFunc(func(attempt int, _ error) (time.Duration, error) {
				return backoff(attempt), nil
			})
		})
	})
	if err := c.probe(ctx); err != nil {
		return nil, err
	}
	return c, nil
}

// briefErrors cuts off the body of an error that stalls. The SDK would wait for
// it without limit, though the status alone says what to do next.
type briefErrors struct {
	s3.HTTPClient
	wait time.Duration
}

func (c briefErrors) Do(req *http.Request) (*http.Response, error) {
	resp, err := c.HTTPClient.Do(req)
	if err == nil && resp.StatusCode >= http.StatusMultipleChoices {
		body := resp.Body
		time.AfterFunc(c.wait, func() { _ = body.Close() }) // it has usually been closed already
	}
	return resp, err
}

func loadConfig(ctx context.Context, cfg Config) (aws.Config, error) {
	httpClient := awshttp.NewBuildableClient().
		WithDialerOptions(func(d *net.Dialer) { d.Timeout = 3 * time.Second }).
		WithTransportOptions(func(t *http.Transport) {
			t.MaxIdleConns, t.MaxIdleConnsPerHost = 256, 256
			t.ResponseHeaderTimeout = cfg.Patience / 2
			// HTTP/2 would put every parallel range on one connection.
			t.ForceAttemptHTTP2 = false
		})
	opts := []func(*config.LoadOptions) error{
		config.WithHTTPClient(httpClient),
		config.WithRegion(cfg.Region),
		config.WithDefaultRegion("us-east-1"),
		config.WithSharedConfigProfile(cfg.Profile),
		config.WithCredentialsCacheOptions(func(o *aws.CredentialsCacheOptions) { o.ExpiryWindow = 10 * time.Second }),
	}
	if cfg.NoSign {
		opts = append(opts, config.WithCredentialsProvider(aws.AnonymousCredentials{}))
	}
	base, err := config.LoadDefaultConfig(ctx, opts...)
	if err != nil {
		return base, fmt.Errorf("cannot load the AWS configuration: %w; check --profile and the AWS_* variables", err)
	}
	return base, nil
}

// Bucket returns the bucket's name.
func (c *Client) Bucket() string { return c.cfg.Bucket }

// Prefix returns the configured prefix: empty, or ending in a slash.
func (c *Client) Prefix() string { return c.cfg.Prefix }

// URL returns the bucket and prefix as users write them.
func (c *Client) URL() string {
	return strings.TrimSuffix("s3://"+c.cfg.Bucket+"/"+c.cfg.Prefix, "/")
}

const maxBackoff = 2 * time.Second

func backoff(attempt int) time.Duration {
	d := min(maxBackoff, 50*time.Millisecond<<min(attempt, 10))
	return d/2 + rand.N(d/2)
}

// signed runs one SDK call, and runs it again if the reply names the bucket's
// real region or says that the credentials have lapsed.
func (c *Client) signed(ctx context.Context, call func(sign func(*s3.Options)) error) error {
	for corrections := 0; ; corrections++ {
		id := c.identity.Load()
		err := call(func(o *s3.Options) {
			o.Region = id.region
			if !c.cfg.NoSign {
				o.Credentials = id.credentials
			}
		})
		if err == nil || corrections == 2 || !c.correct(ctx, id, err) {
			return err
		}
	}
}

func (c *Client) correct(ctx context.Context, used *identity, cause error) bool {
	region := bucketRegion(cause)
	moved := region != "" && region != used.region
	if !moved && !lapsed(cause) {
		return false
	}
	c.renewMu.Lock()
	defer c.renewMu.Unlock()
	if c.identity.Load() != used {
		return true
	}
	next := *used
	if moved {
		next.region = region
	} else {
		if time.Since(used.loaded) < 100*time.Millisecond {
			return false
		}
		// The whole chain is loaded again: tools rotate keys by rewriting the
		// profile's file, which the SDK reads only once.
		base, err := loadConfig(ctx, c.cfg)
		if err != nil {
			return false
		}
		next.credentials, next.loaded = base.Credentials, time.Now()
	}
	c.identity.Store(&next)
	return true
}

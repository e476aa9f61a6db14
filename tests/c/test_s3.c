/* The S3 client's parts that need no server: the signer, and the reading of replies. */
#include "support/testing.h"

#include "base/runtime.h"
#include "store/auth/authorize.h"
#include "store/http/url.h"
#include "store/http/xml.h"
#include "store/s3/s3.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#define BYTES(text) ((ldx_bytes){(const uint8_t *)(text), strlen(text)})
#define FRIDAY_24_MAY_2013 1369353600

/* The keys, requests and signatures are the examples of the S3 API reference. */
static void check_signature(ldx_context *ctx, ldx_http_message message, const char *target,
                            const char *signature) {
    static const ldx_secret keys = {.kind = LDX_AWS_KEYS,
                                    .id = "AKIAIOSFODNN7EXAMPLE",
                                    .key = "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY"};
    ldx_http_libraries libraries;
    assert_ok(ldx_http_libraries_load(ctx, &libraries));
    ldx_signer signer = {.libraries = &libraries,
                         .secret = &keys,
                         .service = "s3",
                         .region = "us-east-1",
                         .now = FRIDAY_24_MAY_2013};
    ldx_buffer url = {0};
    ldx_http_reply lines = {0};
    message.host = "examplebucket.s3.amazonaws.com";
    message.scheme = "https://";
    assert_ok(ldx_authorize(ctx, &signer, &message, &url, &lines.headers));
    assert_string_equal(strchr((const char *)url.data + strlen("https://"), '/'), target);
    const char *authorization = ldx_http_header(&lines, "Authorization");
    assert_non_null(strstr(authorization,
                           "Credential=AKIAIOSFODNN7EXAMPLE/20130524/us-east-1/s3/aws4_request"));
    assert_string_equal(strrchr(authorization, '=') + 1, signature);
    ldx_buffer_release(&url);
    ldx_http_reply_release(&lines);
}

static void signs_the_published_examples(void **state) {
    ldx_context *ctx = testing_context(state);
    check_signature(
        ctx, (ldx_http_message){"GET", .path = "/test.txt", .headers = {{"range", "bytes=0-9"}}},
        "/test.txt", "f0e8bdb87c964420e857bd35b5d6ed310bd44f0170aba48dd91039c6036bdb41");
    check_signature(ctx,
                    (ldx_http_message){"PUT", .path = "/test%24file.text",
                                       .headers = {{"x-amz-storage-class", "REDUCED_REDUNDANCY"},
                                                   {"date", "Fri, 24 May 2013 00:00:00 GMT"}},
                                       .body = BYTES("Welcome to Amazon S3.")},
                    "/test%24file.text",
                    "98ad721746da40c64f1a55b78f14c238d841ea1380cd77a1b5971af0ece108bd");
    check_signature(
        ctx, (ldx_http_message){"GET", .path = "/", .query = {{"lifecycle", ""}}},
        "/?lifecycle=", "fea454ca298b7da1c68078a5d1bdbfbbe0d65c699e0f91ac7a200a0136783543");
    check_signature(
        ctx, (ldx_http_message){"GET", .path = "/", .query = {{"prefix", "J"}, {"max-keys", "2"}}},
        "/?max-keys=2&prefix=J",
        "34b48302e7b5fa45bde8084f4b7868a86f0a534bc59db6670ed5711ef69dc6f7");
}

static void reads_text_and_refuses_what_is_malformed(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"<KeyCount>2</KeyCount><Key>a</Key>", "a"},
        {"<A><Key xmlns=\"x\">&lt;&amp;&gt;&quot;&apos;</Key></A>", "<&>\"'"},
        {"<Key>&#34;&#xE9;&#x20AC;&#128512;</Key>", "\"é€😀"},
        {"<Key/>", ""},
        {"<Key>fifteen letters</Key>", "fifteen letters"},
        {"<Key>sixteen letters.</Key>"},
        {"<Key>a"},
        {"<Key>a</Key"},
        {"<Key>a&b</Key>"},
        {"<Key>&#0;</Key>"},
        {"<Key>&#x110000;</Key>"},
        {"<Key>&nbsp;</Key>"},
        {"<Key><b>a</b></Key>"},
        {"<>"},
        {""},
    };
    for (size_t at = 0; at < LDX_COUNT_OF(cases); at++) {
        char text[16];
        assert_int_equal(ldx_xml_text(BYTES(cases[at][0]), "Key", text, sizeof text),
                         cases[at][1] != NULL);
        assert_string_equal(text, cases[at][1] ? cases[at][1] : "");
    }
}

static ldx_status describe(ldx_context *ctx, void *payload, const ldx_entry *entry) {
    ldx_buffer_put_text(ctx, payload, "%s %" PRIu64 " %" PRId64 ";", entry->name, entry->size,
                        entry->modified_nanos);
    return ldx_buffer_status(ctx, payload);
}

#define FILE_ENTRY(key)                                                                            \
    "<Contents><Key>" key "</Key><LastModified>2013-05-24T00:00:00.750Z</LastModified>"            \
    "<Size>7</Size></Contents>"
#define FOLDER_ENTRY(key) "<CommonPrefixes><Prefix>" key "</Prefix></CommonPrefixes>"

static void reads_a_page_only_if_it_is_whole(void **state) {
    ldx_context *ctx = testing_context(state);
    static const char page[] =
        "<?xml version=\"1.0\"?><ListBucketResult><Prefix>t/</Prefix>"
        "<IsTruncated>true</IsTruncated><NextContinuationToken>a+b=</NextContinuationToken>"  //
        FILE_ENTRY("t/") FILE_ENTRY("t/a&amp;b") FOLDER_ENTRY("t/k=v/") FOLDER_ENTRY("t/../") //
        "</ListBucketResult>";
    char token[LDX_OBJECT_TOKEN_SIZE];
    ldx_buffer seen = {0};
    assert_ok(ldx_s3.read_page(ctx, NULL, "t", BYTES(page), describe, &seen, token));
    assert_string_equal(
        (const char *)seen.data,
        "t/ 7 1369353600000000000;t/a&b 7 1369353600000000000;t/k=v/ 0 0;t/../ 0 0;");
    assert_string_equal(token, "a+b=");
    for (size_t size = 0; size < strlen(page); size++) {
        ldx_bytes cut = {(const uint8_t *)page, size};
        assert_fails(ldx_s3.read_page(ctx, NULL, "t", cut, describe, &seen, token), LDX_IO,
                     "no valid listing");
    }
    ldx_buffer_release(&seen);
}

static void trusts_a_redirect_only_within_the_service(void **state) {
    (void)state;
    static const struct {
        const char *endpoint, *host;
        bool is_trusted;
    } cases[] = {
        {"s3.us-east-1.amazonaws.com", "lake.s3.eu-west-1.amazonaws.com", true},
        {"s3.us-east-1.amazonaws.com", "lake.s3-eu-west-1.amazonaws.com", true},
        {"s3.amazonaws.com", "s3.dualstack.eu-west-1.amazonaws.com", true},
        {"s3.cn-north-1.amazonaws.com.cn", "lake.s3.cn-northwest-1.amazonaws.com.cn", true},
        {"s3.us-east-1.amazonaws.com", "other.s3.us-east-1.amazonaws.com", false},
        {"s3.us-east-1.amazonaws.com", "s3-other.s3.amazonaws.com", false},
        {"s3.us-east-1.amazonaws.com", "s3-other.eu-west-1.elb.amazonaws.com", false},
        {"s3.us-east-1.amazonaws.com", "s3.amazonaws.com.example", false},
        {"s3.us-east-1.amazonaws.com", "lake.s3", false},
        {"store.example:9000", "STORE.example:9001", true},
        {"store.example", "node-1.store.example", true},
        {"store.example", "restore.example", false},
        {"store.example", "example", false},
        {"store.example", "s3.amazonaws.com", false},
        {"[::1]:9000", "[::1]:9001", true},
        {"[::1]:9000", "[::2]:9000", false},
    };
    for (size_t at = 0; at < LDX_COUNT_OF(cases); at++) {
        ldx_object_settings settings = {.host = cases[at].endpoint};
        if (ldx_s3_trusts_host(&settings, "lake", cases[at].host) != cases[at].is_trusted)
            fail_msg("%s from %s", cases[at].host, cases[at].endpoint);
    }
}

static void follows_a_location_only_to_a_plain_url_as_secure(void **state) {
    ldx_context *ctx = testing_context(state);
    ldx_http_libraries libraries;
    assert_ok(ldx_http_libraries_load(ctx, &libraries));
    ldx_arena arena = {0};
    ldx_url url;
    const char *base = "https://store.example:9000/lake/a";
    assert_ok(ldx_url_follow(ctx, &libraries, &arena, base, "/k%3Da+b/c?d=%20", &url));
    assert_string_equal(url.host, "store.example:9000");
    assert_string_equal(url.path, "/k=a+b/c");
    assert_string_equal(url.query, "d=%20");
    assert_fails(ldx_url_follow(ctx, &libraries, &arena, base, "http://store.example/", &url),
                 LDX_IO, "not encrypted");
    static const char *const others[] = {"file:///a", "ftp://store.example/", "https://a:b@c/"};
    for (size_t at = 0; at < LDX_COUNT_OF(others); at++)
        assert_fails(ldx_url_follow(ctx, &libraries, &arena, base, others[at], &url), LDX_IO,
                     "not an HTTP URL");
    ldx_arena_release(&arena);
}

/* Does what a TLS library does to a connection that the server has closed, and opens none. */
static curl_socket_t write_to_closed_pipe(void *failure, curlsocktype purpose,
                                          struct curl_sockaddr *address) {
    (void)purpose, (void)address;
    int ends[2];
    if (pipe(ends) == 0) {
        close(ends[0]);
        *(int *)failure = write(ends[1], "x", 1) < 0 ? errno : 0;
        close(ends[1]);
    }
    return CURL_SOCKET_BAD;
}

static void survives_a_broken_pipe_and_leaves_the_signals_alone(void **state) {
    ldx_context *ctx = testing_context(state);
    signal(SIGPIPE, SIG_DFL);
    ldx_connections *connections;
    assert_ok(ldx_connections_get(ctx, &connections));
    const ldx_http_libraries *curl = ldx_connections_libraries(connections);
    CURL *handle = curl->curl_easy_init();
    int failure = 0;
    curl->curl_easy_setopt(handle, CURLOPT_URL, "http://127.0.0.1/");
    curl->curl_easy_setopt(handle, CURLOPT_NOPROXY, "*");
    curl->curl_easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
    curl->curl_easy_setopt(handle, CURLOPT_OPENSOCKETFUNCTION, write_to_closed_pipe);
    curl->curl_easy_setopt(handle, CURLOPT_OPENSOCKETDATA, &failure);
    CURLcode code;
    assert_ok(ldx_connections_perform(ctx, connections, handle, &code));
    curl->curl_easy_cleanup(handle);
    ldx_network *network = atomic_exchange(&ctx->runtime->network, NULL);
    network->close(network);
    assert_int_equal(failure, EPIPE);
    sigset_t mask;
    pthread_sigmask(SIG_BLOCK, NULL, &mask);
    assert_false(sigismember(&mask, SIGPIPE));
    assert_true(signal(SIGPIPE, SIG_DFL) == SIG_DFL);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TESTING_CASE(signs_the_published_examples),
        TESTING_CASE(reads_text_and_refuses_what_is_malformed),
        TESTING_CASE(reads_a_page_only_if_it_is_whole),
        TESTING_CASE(trusts_a_redirect_only_within_the_service),
        TESTING_CASE(follows_a_location_only_to_a_plain_url_as_secure),
        TESTING_CASE(survives_a_broken_pipe_and_leaves_the_signals_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* What the clouds' store does without a server: URLs, listings, and the choice of credentials. */
#include "support/testing.h"

#include "store/object/client.h"

#include <stdlib.h>
#include <string.h>

static void reads_each_spelling_of_a_url(void **state) {
    ldx_context *ctx = testing_context(state);
    static const char *const cases[][4] = {
        {"s3a://lake/t/a b", "", "lake", "t/a b"},
        {"gs://lake", "", "lake", ""},
        {"az://$root/t?", "", "$root", "t?"},
        {"abfss://lake@company.dfs.core.windows.net/t/a@b", "company", "lake", "t/a@b"},
        {"wasbs://lake@company.blob.core.chinacloudapi.cn", "company", "lake", ""},
    };
    ldx_object_url url;
    for (size_t at = 0; at < LDX_COUNT_OF(cases); at++) {
        assert_ok(ldx_object_url_parse(ctx, cases[at][0], &url));
        assert_string_equal(url.account, cases[at][1]);
        assert_string_equal(url.bucket, cases[at][2]);
        assert_string_equal(url.key, cases[at][3]);
    }
    static const char *const refused[] = {"gs://",
                                          "gs://../t",
                                          "gs://lake@company.dfs.core.windows.net/t",
                                          "az://lake:80/t",
                                          "az://lake/t?sv=1&sig=a",
                                          "abfss://lake@company/t",
                                          "abfss://lake@company.dfs.example/t",
                                          "abfss://lake@company.dfs.core.windows.net.example/t"};
    for (size_t at = 0; at < LDX_COUNT_OF(refused); at++)
        assert_fails(ldx_object_url_parse(ctx, refused[at], &url), LDX_INVALID, "no credentials");
    assert_true(ldx_is_same_storage("az://a/b", "abfss://c@d.dfs.core.windows.net/e"));
    assert_true(ldx_is_same_storage("/a", "/b"));
    assert_false(ldx_is_same_storage("gs://a/b", "s3://a/b"));
    assert_false(ldx_is_same_storage("gs://a/b", "/a/b"));
}

static void finds_each_clouds_own_host(void **state) {
    ldx_context *ctx = testing_context(state);
    static const char *const cases[][4] = {
        {"s3://lake", "region", "cn-north-1", "s3.cn-north-1.amazonaws.com.cn"},
        {"gs://lake", "endpoint", "http://for.s3", "storage.googleapis.com"},
        {"az://lake", "azure_account", "company", "company.blob.core.windows.net"},
        {"az://lake", "azure_endpoint", "https://company.dfs.core.windows.net/",
         "company.blob.core.windows.net"},
        {"az://lake", "azure_connection_string",
         "AccountName=a;EndpointSuffix=core.chinacloudapi.cn", "a.blob.core.chinacloudapi.cn"},
        {"abfs://lake@company.dfs.core.windows.net", "azure_connection_string",
         "AccountName=other;BlobEndpoint=http://other.example", "company.blob.core.windows.net"},
    };
    for (size_t at = 0; at < LDX_COUNT_OF(cases); at++) {
        ldx_options options = {0};
        ldx_object_settings settings = {0};
        ldx_object_url url;
        assert_ok(ldx_object_url_parse(ctx, cases[at][0], &url));
        assert_ok(ldx_options_set(ctx, &options, cases[at][1], "%s", cases[at][2]));
        assert_ok(ldx_object_settings_init(ctx, &options, &url, &settings));
        assert_string_equal(settings.scheme, "https://");
        assert_string_equal(settings.host, cases[at][3]);
        ldx_object_settings_release(&settings);
        ldx_options_release(&options);
    }
}

static ldx_status describe(ldx_context *ctx, void *payload, const ldx_entry *entry) {
    ldx_buffer_put_text(ctx, payload, "%s %" PRIu64 " %" PRId64 ";", entry->name, entry->size,
                        entry->modified_nanos);
    return ldx_buffer_status(ctx, payload);
}

static void check_page(ldx_context *ctx, const ldx_cloud *cloud, const char *text) {
    ldx_http_libraries libraries;
    assert_ok(ldx_http_libraries_load(ctx, &libraries));
    ldx_http http = {.libraries = &libraries};
    char token[LDX_OBJECT_TOKEN_SIZE];
    ldx_buffer seen = {0};
    ldx_bytes page = ldx_bytes_of(text);
    assert_ok(cloud->read_page(ctx, &http, "t", page, describe, &seen, token));
    assert_string_equal((const char *)seen.data, "t/a&\1 7 1369353600000000000;t/%41/ 0 0;");
    assert_string_equal(token, "a+b=");
    while (page.size-- > 0)
        assert_fails(cloud->read_page(ctx, &http, "t", page, describe, &seen, token), LDX_IO,
                     "no valid listing");
    ldx_buffer_release(&seen);
}

static void reads_a_page_only_if_it_is_whole(void **state) {
    check_page(testing_context(state), &ldx_gcs,
               "{\"kind\":\"storage#objects\",\"nextPageToken\":\"a+b=\",\"prefixes\":[\"t/%41/\"],"
               "\"items\":[{\"name\":\"t/a&\\u0001\",\"size\":\"7\","
               "\"updated\":\"2013-05-24T00:00:00.750Z\"}]}");
    check_page(testing_context(state), &ldx_azure,
               "<EnumerationResults ContainerName=\"lake\"><Blobs><BlobPrefix><Name>t/%41/</Name>"
               "</BlobPrefix><Blob><Name Encoded=\"true\">t%2Fa&amp;%01</Name><Properties>"
               "<Last-Modified>Fri, 24 May 2013 00:00:00 GMT</Last-Modified>"
               "<Content-Length>7</Content-Length></Properties></Blob></Blobs>"
               "<NextMarker>a+b=</NextMarker></EnumerationResults>");
}

typedef struct granted {
    ldx_object_settings settings;
    ldx_object_grants grants;
} granted;

/* Each prefix gets a secret whose id is that prefix, and the user's is "own". */
static void grant(ldx_context *ctx, const char *uri, const char *const prefixes[3],
                  const char *endpoint, granted *self) {
    ldx_options options = {0}, *own = &ctx->runtime->storage;
    assert_ok(ldx_options_set(ctx, own, "access_key_id", "own"));
    assert_ok(ldx_options_set(ctx, own, "secret_access_key", "secret"));
    assert_ok(ldx_options_set(ctx, &options, "endpoint", "%s", endpoint));
    assert_ok(ldx_options_set(ctx, &options, "ca_file", "the catalog's"));
    ldx_grant items[3];
    size_t count = 0;
    for (; count < LDX_COUNT_OF(items) && prefixes[count]; count++) {
        items[count].prefix = prefixes[count];
        assert_ok(ldx_credentials_of(ctx, LDX_AWS_KEYS, prefixes[count], "secret", NULL,
                                     &items[count].credentials));
    }
    ldx_store_grants given = {.options = &options, .items = items, .count = count};
    ldx_object_url url;
    *self = (granted){0};
    assert_ok(ldx_object_url_parse(ctx, uri, &url));
    assert_ok(ldx_object_grants_init(ctx, &given, &url, &self->settings, &self->grants));
    assert_null(self->settings.ca_file);
    while (count > 0)
        ldx_credentials_close(items[--count].credentials);
    ldx_options_release(&options);
}

/* `wanted` is the secret's id, or part of the error. */
static void check_choice(ldx_context *ctx, granted *self, const char *path, const char *wanted) {
    ldx_object_url url;
    ldx_credentials *credentials;
    ldx_secret secret;
    assert_ok(ldx_object_url_parse(ctx, path, &url));
    if (ldx_object_grants_choose(ctx, &self->grants, &ctx->runtime->storage, &self->settings, &url,
                                 &credentials) != LDX_OK) {
        assert_non_null(strstr(ctx->error.message, wanted));
        return;
    }
    assert_ok(ldx_credentials_get(ctx, credentials, &secret));
    assert_string_equal(secret.id, wanted);
}

static void release(ldx_context *ctx, granted *self) {
    ldx_options_release(&ctx->runtime->storage);
    ldx_object_grants_release(&self->grants);
    ldx_object_settings_release(&self->settings);
}

static void uses_a_grant_only_under_its_prefix(void **state) {
    ldx_context *ctx = testing_context(state);
    granted self;
    grant(ctx, "s3://lake/t", (const char *[]){"s3://lake/t/data", "s3a://lake/t/", "gs"}, "",
          &self);
    check_choice(ctx, &self, "s3://lake/t", "s3a://lake/t/");
    check_choice(ctx, &self, "s3://lake/t/database", "s3a://lake/t/");
    check_choice(ctx, &self, "s3://lake/t/data/a", "s3://lake/t/data");
    static const char *const outside[] = {"s3://lake", "s3://lake/t2", "s3://lakes/t/a",
                                          "s3://lake/t/../u"};
    for (size_t at = 0; at < LDX_COUNT_OF(outside); at++)
        check_choice(ctx, &self, outside[at], "own");
    release(ctx, &self);

    grant(ctx, "s3://lake/t", (const char *[]){"s3://lake", "s3", NULL}, "", &self);
    check_choice(ctx, &self, "s3://lake/t", "s3://lake");
    check_choice(ctx, &self, "s3://other/t", "s3");
    release(ctx, &self);

    const char *table = "abfss://lake@company.dfs.core.windows.net/t";
    const char *other = "abfss://lake@other.dfs.core.windows.net/t/a";
    grant(ctx, table, (const char *[]){table, other, NULL}, "", &self);
    check_choice(ctx, &self, "wasbs://lake@company.blob.core.windows.net/t/a", table);
    check_choice(ctx, &self, other, "another storage account");
    release(ctx, &self);
}

static void keeps_the_users_keys_from_a_catalogs_server(void **state) {
    ldx_context *ctx = testing_context(state);
    const char *const prefixes[3] = {"s3://lake/t"};
    granted self;
    grant(ctx, "s3://lake/t", prefixes, "https://store.example", &self);
    assert_string_equal(self.settings.host, "store.example");
    check_choice(ctx, &self, "s3://lake/t/a", "s3://lake/t");
    check_choice(ctx, &self, "s3://lake/u", "if that server may have yours");
    release(ctx, &self);

    grant(ctx, "s3://lake/t", prefixes, "https://s3.eu-west-1.amazonaws.com", &self);
    check_choice(ctx, &self, "s3://lake/u", "own");
    release(ctx, &self);

    assert_ok(ldx_options_set(ctx, &ctx->runtime->storage, "endpoint", "https://own.example"));
    grant(ctx, "s3://lake/t", prefixes, "https://store.example", &self);
    assert_string_equal(self.settings.host, "own.example");
    check_choice(ctx, &self, "s3://lake/u", "own");
    release(ctx, &self);
}

int main(void) {
    /* The developer's own settings must not count, and no metadata service may be asked. */
    clearenv();
    setenv("AWS_EC2_METADATA_DISABLED", "true", true);
    setenv("NO_GCE_CHECK", "true", true);
    setenv("AZURE_TOKEN_CREDENTIALS", "EnvironmentCredential", true);
    const struct CMUnitTest tests[] = {
        TESTING_CASE(reads_each_spelling_of_a_url),
        TESTING_CASE(finds_each_clouds_own_host),
        TESTING_CASE(reads_a_page_only_if_it_is_whole),
        TESTING_CASE(uses_a_grant_only_under_its_prefix),
        TESTING_CASE(keeps_the_users_keys_from_a_catalogs_server),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

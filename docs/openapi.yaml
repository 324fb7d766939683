openapi: 3.1.0
info:
  title: stowd admin API
  version: "1"
  description: |
    The API behind `stowd admin` and the console. The bytes of objects go through S3.

    **Calls.** Each is a `POST` of one JSON object, of up to 1 MiB. A field that is `null` counts as left out, and an
    empty body as `{}`. A field that the route does not take is `501 NotImplemented`. Times are RFC 3339.

    **Rights.** For a route with an `x-action`, the caller must belong to the first account, and be its root user or be
    allowed that action on the resource `*`. A route without one is open to every account: the server makes S3 requests
    with the caller's key, and S3 authorizes each.

    **Pages.** A paged answer has `next`, to be sent as `after` until it is `null`.

    **Errors.** An error has a `code` and a `message`. These are the usual codes:

    | Status | Codes |
    |---|---|
    | 400 | `ValidationError`, `InvalidInput`, `MalformedPolicyDocument`, `IncompleteSignature` |
    | 403 | `AccessDenied`, `MissingAuthenticationToken`, `InvalidClientTokenId`, `SignatureDoesNotMatch` |
    | 403 | `ExpiredToken` |
    | 404 | `NoSuchEntity` |
    | 409 | `EntityAlreadyExists`, `DeleteConflict`, `LimitExceeded`, `ConcurrentModification` |
    | 500, 503, 507 | `ServiceFailure`, `ServiceUnavailable`, `StorageFull` |

    Three errors are not JSON: an unknown route is a bare 404, another method a bare 405, and a body that is too large
    S3's `400 MaxMessageLengthExceeded` in XML.

    A route without an action also passes on S3's errors, such as `404 NoSuchBucket`, with a `requestId`.
servers:
  - url: "{endpoint}/_stowd/admin/v1"
    variables:
      endpoint: {default: "http://127.0.0.1:9000", description: "S3's address, or `adminAddress` if that is set"}
security: [{SigV4: []}]

paths:
  # Buckets and objects. S3 authorizes these, so they have no action.

  /bucket/list:
    post:
      summary: List the buckets of the caller's account
      requestBody:
        content: {application/json: {schema: {type: object, properties: {
          prefix: {type: string, description: Only names that start with this},
          after: {$ref: "#/components/schemas/After"}}}}}
      responses:
        "200":
          description: Up to 500 buckets
          content: {application/json: {schema: {type: object, required: [items, next], properties: {
            items: {type: array, items: {type: object, required: [bucket, region, created], properties: {
              bucket: {type: string},
              region: {type: string},
              created: {type: string, format: date-time}}}},
            next: {$ref: "#/components/schemas/Next"}}}}}
        default: {$ref: "#/components/responses/S3Error"}

  /bucket/add:
    post:
      summary: Make a bucket
      requestBody:
        required: true
        content: {application/json: {schema: {type: object, required: [bucket], properties: {
          bucket: {$ref: "#/components/schemas/Bucket"},
          region: {type: string, description: Where it lives; the server's region if left out},
          versioning: {type: boolean, default: false, description: Keep versions},
          lock: {type: boolean, default: false, description: "Switch Object Lock on, which keeps versions for good"}}}}}
      responses: {"200": {$ref: "#/components/responses/Done"}, default: {$ref: "#/components/responses/S3Error"}}

  /bucket/remove:
    post:
      summary: Remove an empty bucket
      requestBody: {$ref: "#/components/requestBodies/Bucket"}
      responses: {"200": {$ref: "#/components/responses/Done"}, default: {$ref: "#/components/responses/S3Error"}}

  /bucket/empty:
    post:
      summary: Delete one page of a bucket's objects
      description: With `versions` and `apply`, `next` is the empty string while there is more.
      requestBody:
        required: true
        content: {application/json: {schema: {type: object, required: [bucket], properties: {
          bucket: {$ref: "#/components/schemas/Bucket"},
          prefix: {$ref: "#/components/schemas/Prefix"},
          versions: {type: boolean, default: false, description: Destroy every version and delete marker},
          apply: {$ref: "#/components/schemas/Apply"},
          after: {$ref: "#/components/schemas/After"}}}}}
      responses:
        "200":
          description: What was deleted, or would be
          content: {application/json: {schema: {type: object, required: [count, bytes, next], properties: {
            count: {type: integer},
            bytes: {type: integer},
            next: {$ref: "#/components/schemas/Next"}}}}}
        default: {$ref: "#/components/responses/S3Error"}

  /setting/show:
    post:
      summary: Show one of a bucket's settings
      requestBody: {$ref: "#/components/requestBodies/Setting"}
      responses:
        "200":
          description: The setting
          content: {application/json: {schema: {type: object, required: [document], properties: {
            document: {type: [object, "null"], additionalProperties: true,
              description: "The JSON that `aws s3api` takes, or null if it is not set"}}}}}
        default: {$ref: "#/components/responses/S3Error"}

  /setting/set:
    post:
      summary: Replace one of a bucket's settings
      requestBody:
        required: true
        content: {application/json: {schema: {type: object, required: [bucket, setting, document], properties: {
          bucket: {$ref: "#/components/schemas/Bucket"},
          setting: {$ref: "#/components/schemas/Setting"},
          document: {type: string, description: "The JSON that `aws s3api` takes, as a string"}}}}}
      responses: {"200": {$ref: "#/components/responses/Done"}, default: {$ref: "#/components/responses/S3Error"}}

  /setting/remove:
    post:
      summary: Remove a setting other than `versioning` and `objectLock`
      requestBody: {$ref: "#/components/requestBodies/Setting"}
      responses: {"200": {$ref: "#/components/responses/Done"}, default: {$ref: "#/components/responses/S3Error"}}

  /object/list:
    post:
      summary: List a bucket's objects or versions
      requestBody:
        required: true
        content: {application/json: {schema: {type: object, required: [bucket], properties: {
          bucket: {$ref: "#/components/schemas/Bucket"},
          prefix: {$ref: "#/components/schemas/Prefix"},
          recursive: {type: boolean, default: false, description: "List the keys in folders, instead of the folders"},
          versions: {type: boolean, default: false, description: With older versions and delete markers},
          limit: {type: integer, default: 1000, description: "The size of the page, up to 1,000"},
          after: {$ref: "#/components/schemas/After"}}}}}
      responses:
        "200":
          description: In the order of their keys, and the newest version first
          content: {application/json: {schema: {type: object, required: [items, next], properties: {
            items: {type: array, items: {
              type: object, required: [kind, key, bytes, modified, class, versionId, latest], properties: {
                kind: {enum: [folder, object, marker]},
                key: {type: string},
                bytes: {type: [integer, "null"]},
                modified: {type: [string, "null"], format: date-time},
                class: {type: [string, "null"]},
                versionId: {type: [string, "null"], description: Only with `versions`},
                latest: {type: [boolean, "null"], description: Only with `versions`}}}},
            next: {$ref: "#/components/schemas/Next"}}}}}
        default: {$ref: "#/components/responses/S3Error"}

  /object/show:
    post:
      summary: Show an object's size, type, encryption, lock and metadata
      requestBody: {$ref: "#/components/requestBodies/Version"}
      responses:
        "200":
          description: What HeadObject tells. A field is null if S3 sends no header for it
          content: {application/json: {schema: {
            type: object, required: [key, bytes, modified, contentType, contentEncoding, etag, versionId, class,
            encryption, kmsKey, lockMode, retainUntil, legalHold, replication, expiration, restore, metadata],
            properties: {
              key: {type: string},
              bytes: {type: integer},
              modified: {type: string, format: date-time},
              contentType: {type: [string, "null"]},
              contentEncoding: {type: [string, "null"]},
              etag: {type: string, description: In double quotes},
              versionId: {type: [string, "null"]},
              class: {type: [string, "null"], description: Null for `STANDARD`},
              encryption: {type: [string, "null"]},
              kmsKey: {type: [string, "null"]},
              lockMode: {type: [string, "null"]},
              retainUntil: {type: [string, "null"], format: date-time},
              legalHold: {type: [string, "null"]},
              replication: {type: [string, "null"]},
              expiration: {type: [string, "null"], description: As in `x-amz-expiration`},
              restore: {type: [string, "null"], description: As in `x-amz-restore`},
              metadata: {type: object, additionalProperties: {type: string},
                description: "By name, without `x-amz-meta-`"}}}}}
        default: {$ref: "#/components/responses/S3Error"}

  /object/remove:
    post:
      summary: Delete an object, or destroy one version
      requestBody:
        required: true
        content: {application/json: {schema: {type: object, required: [bucket, key], properties: {
          bucket: {$ref: "#/components/schemas/Bucket"},
          key: {$ref: "#/components/schemas/Key"},
          versionId: {type: string,
            description: "The version to destroy. Without it, a versioned bucket gets a delete marker"}}}}}
      responses: {"200": {$ref: "#/components/responses/Done"}, default: {$ref: "#/components/responses/S3Error"}}

  /object/revert:
    post:
      summary: Copy an older version, of up to 5 GiB, over the current one, while versioning is on
      requestBody:
        required: true
        content: {application/json: {schema: {type: object, required: [bucket, key, versionId], properties: {
          bucket: {$ref: "#/components/schemas/Bucket"},
          key: {$ref: "#/components/schemas/Key"},
          versionId: {type: string, description: The version to copy}}}}}
      responses:
        "200":
          description: The copy
          content: {application/json: {schema: {type: object, required: [versionId], properties: {
            versionId: {type: [string, "null"]}}}}}
        default: {$ref: "#/components/responses/S3Error"}

  /object/restore:
    post:
      summary: Make an object of an archive class readable
      requestBody:
        required: true
        content: {application/json: {schema: {type: object, required: [bucket, key], properties: {
          bucket: {$ref: "#/components/schemas/Bucket"},
          key: {$ref: "#/components/schemas/Key"},
          versionId: {$ref: "#/components/schemas/VersionId"},
          days: {type: integer, default: 1, description: For how long}}}}}
      responses: {"200": {$ref: "#/components/responses/Done"}, default: {$ref: "#/components/responses/S3Error"}}

  /object/share:
    post:
      summary: Presign a link with which anyone can download an object
      requestBody:
        required: true
        content: {application/json: {schema: {type: object, required: [bucket, key], properties: {
          bucket: {$ref: "#/components/schemas/Bucket"},
          key: {$ref: "#/components/schemas/Key"},
          versionId: {$ref: "#/components/schemas/VersionId"},
          seconds: {type: integer, minimum: 1, maximum: 604800, default: 3600, description: How long it works}}}}}
      responses:
        "200":
          description: The link
          content: {application/json: {schema: {type: object, required: [url, expires, endsWithSession], properties: {
            url: {type: string},
            expires: {type: string, format: date-time},
            endsWithSession: {type: boolean,
              description: "It is signed with temporary credentials, and stops working when they do"}}}}}
        default: {$ref: "#/components/responses/S3Error"}

  /object/tags:
    post:
      summary: List an object's tags
      requestBody: {$ref: "#/components/requestBodies/Version"}
      responses:
        "200":
          description: The tags
          content: {application/json: {schema: {type: array, items: {
            type: object, required: [name, value], properties: {
              name: {type: string},
              value: {type: string}}}}}}
        default: {$ref: "#/components/responses/S3Error"}

  /object/tag:
    post:
      summary: Set one tag and keep the others
      requestBody:
        required: true
        content: {application/json: {schema: {type: object, required: [bucket, key, name], properties: {
          bucket: {$ref: "#/components/schemas/Bucket"},
          key: {$ref: "#/components/schemas/Key"},
          versionId: {$ref: "#/components/schemas/VersionId"},
          name: {type: string, description: The tag},
          value: {type: string, default: "", description: Its value}}}}}
      responses: {"200": {$ref: "#/components/responses/Done"}, default: {$ref: "#/components/responses/S3Error"}}

  /object/untag:
    post:
      summary: Remove one tag
      requestBody:
        required: true
        content: {application/json: {schema: {type: object, required: [bucket, key, name], properties: {
          bucket: {$ref: "#/components/schemas/Bucket"},
          key: {$ref: "#/components/schemas/Key"},
          versionId: {$ref: "#/components/schemas/VersionId"},
          name: {type: string, description: The tag}}}}}
      responses: {"200": {$ref: "#/components/responses/Done"}, default: {$ref: "#/components/responses/S3Error"}}

  # Rules, history, limits and keys of any account's buckets

  /lifecycle/preview:
    post:
      summary: List what lifecycle rules would do, and change nothing
      x-action: admin:PreviewLifecycle
      requestBody:
        required: true
        content: {application/json: {schema: {type: object, required: [bucket], properties: {
          bucket: {$ref: "#/components/schemas/Bucket"},
          rules: {type: string,
            description: "S3's XML or the JSON of `aws s3api`, as a string; the bucket's own if left out"},
          at: {type: string, format: date-time, description: The time to look at; now if left out},
          after: {$ref: "#/components/schemas/After"}}}}}
      responses:
        "200":
          description: What is due
          content: {application/json: {schema: {type: object, required: [items, next], properties: {
            items: {type: array, items: {
              type: object, required: [key, action, class, id, size, rule, due, protected], properties: {
                key: {type: string},
                action: {enum: [delete, add-marker, delete-marker, abort-upload, transition]},
                class: {type: [string, "null"], description: Where a transition goes},
                id: {type: string, description: Of the version or the upload},
                size: {type: integer},
                rule: {type: string},
                due: {type: string, format: date-time},
                protected: {type: boolean, description: A lock or write-once mode keeps it all the same}}}},
            next: {$ref: "#/components/schemas/Next"}}}}}
        default: {$ref: "#/components/responses/Error"}

  /bucket/rewind:
    post:
      summary: Put one page of a versioned bucket back as it was, by adding versions
      x-action: admin:RewindBucket
      requestBody:
        required: true
        content: {application/json: {schema: {type: object, required: [bucket, to], properties: {
          bucket: {$ref: "#/components/schemas/Bucket"},
          prefix: {$ref: "#/components/schemas/Prefix"},
          to: {type: string, format: date-time, description: The time to go back to},
          apply: {$ref: "#/components/schemas/Apply"},
          after: {$ref: "#/components/schemas/After"}}}}}
      responses:
        "200":
          description: The keys that change
          content: {application/json: {schema: {type: object, required: [items, seen, next], properties: {
            items: {type: array, items: {type: object, required: [key, action, id, modified, bytes], properties: {
              key: {type: string},
              action: {enum: [restore, add-marker]},
              id: {type: [string, "null"],
                description: "Of the version that is restored, as are `modified` and `bytes`"},
              modified: {type: [string, "null"], format: date-time},
              bytes: {type: [integer, "null"]}}}},
            seen: {type: integer, description: Keys that were looked at},
            next: {$ref: "#/components/schemas/Next"}}}}}
        default: {$ref: "#/components/responses/Error"}

  /quota/list:
    post:
      summary: List every bucket, with a quota or not
      x-action: admin:GetBucketQuota
      requestBody: {$ref: "#/components/requestBodies/Page"}
      responses:
        "200":
          description: Up to 1,000 buckets
          content: {application/json: {schema: {type: object, required: [items, next], properties: {
            items: {type: array, items: {$ref: "#/components/schemas/Quota"}},
            next: {$ref: "#/components/schemas/Next"}}}}}
        default: {$ref: "#/components/responses/Error"}

  /quota/show:
    post:
      summary: Show a bucket's quota
      x-action: admin:GetBucketQuota
      requestBody: {$ref: "#/components/requestBodies/Bucket"}
      responses: {"200": {$ref: "#/components/responses/Quota"}, default: {$ref: "#/components/responses/Error"}}

  /quota/set:
    post:
      summary: Replace a bucket's quota
      x-action: admin:SetBucketQuota
      requestBody:
        required: true
        content: {application/json: {schema: {type: object, required: [bucket], properties: {
          bucket: {$ref: "#/components/schemas/Bucket"},
          bytes: {type: integer, description: The most bytes; lifted if left out},
          objects: {type: integer, description: The most objects; lifted if left out}}}}}
      responses: {"200": {$ref: "#/components/responses/Quota"}, default: {$ref: "#/components/responses/Error"}}

  /kms/buckets:
    post:
      summary: List the names of all buckets
      x-action: admin:KMSRewrap
      requestBody: {$ref: "#/components/requestBodies/Page"}
      responses:
        "200":
          description: Up to 1,000 names
          content: {application/json: {schema: {type: object, required: [items, next], properties: {
            items: {type: array, items: {type: string}},
            next: {$ref: "#/components/schemas/Next"}}}}}
        default: {$ref: "#/components/responses/Error"}

  /kms/rewrap:
    post:
      summary: Wrap the data keys of one page of versions with another master key
      x-action: admin:KMSRewrap
      requestBody:
        required: true
        content: {application/json: {schema: {type: object, required: [bucket], properties: {
          bucket: {$ref: "#/components/schemas/Bucket"},
          from: {type: string, description: Only those under this master key; under any if left out},
          to: {type: string, description: The new master key; the newest version of their own if left out},
          apply: {$ref: "#/components/schemas/Apply"},
          after: {$ref: "#/components/schemas/After"}}}}}
      responses:
        "200":
          description: The counts
          content: {application/json: {schema: {type: object, required: [seen, matched, next], properties: {
            seen: {type: integer},
            matched: {type: integer, description: "Those that were rewrapped, or would be"},
            next: {$ref: "#/components/schemas/Next"}}}}}
        default: {$ref: "#/components/responses/Error"}

  # Identities. Temporary credentials cannot change them.

  /account/list:
    post:
      summary: List the accounts
      x-action: admin:ListAccounts
      requestBody: {$ref: "#/components/requestBodies/Nothing"}
      responses:
        "200":
          description: The accounts
          content: {application/json: {schema: {type: array, items: {
            type: object, required: [name, id, email, canonicalId], properties: {
              name: {type: string},
              id: {type: string},
              email: {type: [string, "null"]},
              canonicalId: {type: string}}}}}}
        default: {$ref: "#/components/responses/Error"}

  /account/add:
    post:
      summary: Make an account, and a key for its root user
      x-action: admin:CreateAccount
      requestBody:
        required: true
        content: {application/json: {schema: {type: object, required: [name], properties: {
          name: {type: string, description: The account},
          email: {type: string, description: Its address},
          accessKey: {$ref: "#/components/schemas/NewAccessKey"},
          secretKey: {$ref: "#/components/schemas/NewSecretKey"}}}}}
      responses: {"200": {$ref: "#/components/responses/NewKey"}, default: {$ref: "#/components/responses/Error"}}

  /account/remove:
    post:
      summary: Remove an account that has no buckets or identities
      x-action: admin:DeleteAccount
      requestBody:
        required: true
        content: {application/json: {schema: {type: object, required: [name], properties: {
          name: {type: string, description: The account}}}}}
      responses: {"200": {$ref: "#/components/responses/Done"}, default: {$ref: "#/components/responses/Error"}}

  /user/list:
    post:
      summary: List the users
      x-action: admin:ListUsers
      requestBody: {$ref: "#/components/requestBodies/InAccount"}
      responses:
        "200":
          description: All of the account's
          content: {application/json: {schema: {type: array, items: {
            allOf: [{$ref: "#/components/schemas/Entity"}], type: object, required: [groups], properties: {
              groups: {type: array, items: {type: string}}}}}}}
        default: {$ref: "#/components/responses/Error"}

  /user/show:
    post:
      summary: Show a user
      x-action: admin:GetUser
      requestBody: {$ref: "#/components/requestBodies/Named"}
      responses:
        "200":
          description: The user
          content: {application/json: {schema: {
            allOf: [{$ref: "#/components/schemas/Entity"}], type: object, required: [groups, arn, inlinePolicies,
            accessKeys], properties: {
              disabled: {type: boolean, description: Only if `mc` or an import has disabled the user},
              groups: {type: array, items: {type: string}},
              arn: {type: string},
              inlinePolicies: {type: array, items: {type: string}},
              accessKeys: {type: array, items: {type: string}}}}}}
        default: {$ref: "#/components/responses/Error"}

  /user/add:
    post:
      summary: Make a user and their first key
      x-action: admin:CreateUser
      requestBody:
        required: true
        content: {application/json: {schema: {type: object, required: [name], properties: {
          account: {$ref: "#/components/schemas/Account"},
          name: {type: string, description: The user},
          accessKey: {$ref: "#/components/schemas/NewAccessKey"},
          secretKey: {$ref: "#/components/schemas/NewSecretKey"},
          expires: {$ref: "#/components/schemas/Expires"}}}}}
      responses: {"200": {$ref: "#/components/responses/NewKey"}, default: {$ref: "#/components/responses/Error"}}

  /user/remove:
    post:
      summary: Remove a user, with their keys, inline policies and memberships
      x-action: admin:DeleteUser
      requestBody: {$ref: "#/components/requestBodies/Named"}
      responses: {"200": {$ref: "#/components/responses/Done"}, default: {$ref: "#/components/responses/Error"}}

  /group/list:
    post:
      summary: List the groups
      x-action: admin:ListGroups
      requestBody: {$ref: "#/components/requestBodies/InAccount"}
      responses: {"200": {$ref: "#/components/responses/Entities"}, default: {$ref: "#/components/responses/Error"}}

  /group/show:
    post:
      summary: Show a group
      x-action: admin:GetGroup
      requestBody: {$ref: "#/components/requestBodies/Named"}
      responses: {"200": {$ref: "#/components/responses/Group"}, default: {$ref: "#/components/responses/Error"}}

  /group/add:
    post:
      summary: Make a group
      x-action: admin:AddUserToGroup
      requestBody: {$ref: "#/components/requestBodies/Named"}
      responses: {"200": {$ref: "#/components/responses/Group"}, default: {$ref: "#/components/responses/Error"}}

  /group/remove:
    post:
      summary: Remove a group
      x-action: admin:RemoveUserFromGroup
      requestBody: {$ref: "#/components/requestBodies/Named"}
      responses: {"200": {$ref: "#/components/responses/Done"}, default: {$ref: "#/components/responses/Error"}}

  /group/add-member:
    post:
      summary: Put a user in a group
      x-action: admin:AddUserToGroup
      requestBody: {$ref: "#/components/requestBodies/Member"}
      responses: {"200": {$ref: "#/components/responses/Done"}, default: {$ref: "#/components/responses/Error"}}

  /group/remove-member:
    post:
      summary: Take a user out of a group
      x-action: admin:RemoveUserFromGroup
      requestBody: {$ref: "#/components/requestBodies/Member"}
      responses: {"200": {$ref: "#/components/responses/Done"}, default: {$ref: "#/components/responses/Error"}}

  /role/list:
    post:
      summary: List the roles
      x-action: admin:ListRoles
      requestBody: {$ref: "#/components/requestBodies/InAccount"}
      responses: {"200": {$ref: "#/components/responses/Entities"}, default: {$ref: "#/components/responses/Error"}}

  /role/show:
    post:
      summary: Show a role
      x-action: admin:GetRole
      requestBody: {$ref: "#/components/requestBodies/Named"}
      responses: {"200": {$ref: "#/components/responses/Role"}, default: {$ref: "#/components/responses/Error"}}

  /role/add:
    post:
      summary: Make a role
      x-action: admin:CreateRole
      requestBody:
        required: true
        content: {application/json: {schema: {type: object, required: [name, trust], properties: {
          account: {$ref: "#/components/schemas/Account"},
          name: {type: string, description: The role},
          trust: {type: string, description: "The trust policy's JSON, as a string"},
          maxSessionSeconds: {type: integer, minimum: 3600, maximum: 43200, default: 3600,
            description: The longest session}}}}}
      responses: {"200": {$ref: "#/components/responses/Role"}, default: {$ref: "#/components/responses/Error"}}

  /role/remove:
    post:
      summary: Remove a role
      x-action: admin:DeleteRole
      requestBody: {$ref: "#/components/requestBodies/Named"}
      responses: {"200": {$ref: "#/components/responses/Done"}, default: {$ref: "#/components/responses/Error"}}

  /policy/list:
    post:
      summary: List the managed policies
      x-action: admin:ListUserPolicies
      requestBody: {$ref: "#/components/requestBodies/InAccount"}
      responses:
        "200":
          description: The account's and the built-in ones
          content: {application/json: {schema: {type: array, items: {
            type: object, required: [name, arn, version, attachments], properties: {
              name: {type: string},
              arn: {type: string},
              version: {type: string, description: The one in force},
              attachments: {type: integer}}}}}}
        default: {$ref: "#/components/responses/Error"}

  /policy/show:
    post:
      summary: Show a policy
      x-action: admin:GetPolicy
      requestBody: {$ref: "#/components/requestBodies/Named"}
      responses:
        "200":
          description: The policy
          content: {application/json: {schema: {type: object, additionalProperties: true,
            description: The document that is in force}}}
        default: {$ref: "#/components/responses/Error"}

  /policy/put:
    post:
      summary: Make a policy, or add a default version and drop the oldest of five
      x-action: admin:CreatePolicy
      requestBody:
        required: true
        content: {application/json: {schema: {type: object, required: [name, document], properties: {
          account: {$ref: "#/components/schemas/Account"},
          name: {type: string, description: The policy},
          document: {type: string, description: "Its JSON, as a string"}}}}}
      responses: {"200": {$ref: "#/components/responses/Done"}, default: {$ref: "#/components/responses/Error"}}

  /policy/remove:
    post:
      summary: Remove a policy that is not attached
      x-action: admin:DeletePolicy
      requestBody: {$ref: "#/components/requestBodies/Named"}
      responses: {"200": {$ref: "#/components/responses/Done"}, default: {$ref: "#/components/responses/Error"}}

  /policy/attach:
    post:
      summary: Attach a policy to a user, a group or a role
      x-action: admin:AttachUserOrGroupPolicy
      requestBody: {$ref: "#/components/requestBodies/Holder"}
      responses: {"200": {$ref: "#/components/responses/Done"}, default: {$ref: "#/components/responses/Error"}}

  /policy/detach:
    post:
      summary: Detach a policy
      x-action: admin:AttachUserOrGroupPolicy
      requestBody: {$ref: "#/components/requestBodies/Holder"}
      responses: {"200": {$ref: "#/components/responses/Done"}, default: {$ref: "#/components/responses/Error"}}

  /policy/simulate:
    post:
      summary: Ask whether a user or a role may do something
      x-action: admin:SimulatePolicy
      requestBody:
        required: true
        content: {application/json: {schema: {type: object, required: [action], properties: {
          account: {$ref: "#/components/schemas/Account"},
          user: {type: string, description: "Who asks. Give `user` or `role`, or `document` alone"},
          role: {type: string, description: "Who asks, if a role"},
          document: {type: string, description: "A draft policy's JSON, as a string, which is added to theirs"},
          action: {type: string, description: "One action, such as `s3:GetObject`"},
          resource: {type: string, default: "*", description: "`BUCKET`, `BUCKET/KEY` or an ARN"},
          prefix: {type: string, description: "The `s3:prefix` of a listing"},
          sourceIp: {type: string, description: Where the request comes from; as this call if left out},
          secure: {type: boolean, description: Whether it comes over TLS; as this call if left out}}}}}
      responses:
        "200":
          description: The decision
          content: {application/json: {schema: {
            type: object, required: [allowed, decision, principal, action, resource], properties: {
              allowed: {type: boolean},
              decision: {type: string, description: What decided it},
              principal: {type: string},
              action: {type: string},
              resource: {type: string}}}}}
        default: {$ref: "#/components/responses/Error"}

  /key/list:
    post:
      summary: List access keys
      x-action: admin:ListUsers
      requestBody:
        content: {application/json: {schema: {type: object, properties: {
          account: {$ref: "#/components/schemas/Account"},
          user: {type: string, description: Whose; all of the account's if left out}}}}}
      responses:
        "200":
          description: The keys
          content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/AccessKey"}}}}
        default: {$ref: "#/components/responses/Error"}

  /key/add:
    post:
      summary: Make an access key
      description: Only the first account's root user makes, enables, disables and removes the keys of root users.
      x-action: admin:CreateUser
      requestBody:
        content: {application/json: {schema: {type: object, properties: {
          account: {$ref: "#/components/schemas/Account"},
          user: {type: string, description: Whose; the root user's if left out},
          accessKey: {$ref: "#/components/schemas/NewAccessKey"},
          secretKey: {$ref: "#/components/schemas/NewSecretKey"},
          expires: {$ref: "#/components/schemas/Expires"}}}}}
      responses: {"200": {$ref: "#/components/responses/NewKey"}, default: {$ref: "#/components/responses/Error"}}

  /key/enable:
    post:
      summary: Enable an access key
      x-action: admin:EnableUser
      requestBody: {$ref: "#/components/requestBodies/AccessKey"}
      responses: {"200": {$ref: "#/components/responses/Done"}, default: {$ref: "#/components/responses/Error"}}

  /key/disable:
    post:
      summary: Disable an access key
      x-action: admin:DisableUser
      requestBody: {$ref: "#/components/requestBodies/AccessKey"}
      responses: {"200": {$ref: "#/components/responses/Done"}, default: {$ref: "#/components/responses/Error"}}

  /key/remove:
    post:
      summary: Remove an access key
      x-action: admin:DeleteUser
      requestBody: {$ref: "#/components/requestBodies/AccessKey"}
      responses: {"200": {$ref: "#/components/responses/Done"}, default: {$ref: "#/components/responses/Error"}}

  # The server

  /server/status:
    post:
      summary: Show the capacity, and whatever needs attention
      x-action: admin:ServerInfo
      requestBody: {$ref: "#/components/requestBodies/Nothing"}
      responses:
        "200":
          description: The status
          content: {application/json: {schema: {
            type: object, required: [name, version, started, capacity, certificateExpires, attention], properties: {
              name: {type: string, description: Of the gateway that answers},
              version: {type: string},
              started: {type: string, format: date-time},
              capacity: {type: object, required: [totalBytes, freeBytes], properties: {
                totalBytes: {type: [integer, "null"],
                  description: "Under the default pool or the data folder, before parity. Null for a remote pool"},
                freeBytes: {type: [integer, "null"]}}},
              certificateExpires: {type: [string, "null"], format: date-time, description: Null without TLS},
              attention: {type: array, description: The critical ones first, items: {
                type: object, required: [level, topic, message], properties: {
                  level: {enum: [critical, warning]},
                  topic: {enum: [drives, space, damage, events, replication, sites, certificate, logs]},
                  message: {type: string, description: "What is wrong, and what to do"}}}}}}}}
        default: {$ref: "#/components/responses/Error"}

  /server/traffic:
    post:
      summary: Show this gateway's S3 requests of the last five minutes
      x-action: admin:ServerInfo
      requestBody: {$ref: "#/components/requestBodies/Nothing"}
      responses:
        "200":
          description: Steps of 5 seconds, oldest first
          content: {application/json: {schema: {type: object, required: [seconds], properties: {
            seconds: {type: array, items: {
              type: object, required: [time, requests, refused, failed, receivedBytes, sentBytes, medianMs, p99Ms],
              properties: {
                time: {type: integer, description: "The step's start, in Unix seconds"},
                requests: {type: integer},
                refused: {type: integer, description: With a status from 400 to 499},
                failed: {type: integer, description: With a status above},
                receivedBytes: {type: integer},
                sentBytes: {type: integer},
                medianMs: {type: [number, "null"]},
                p99Ms: {type: [number, "null"]}}}}}}}}
        default: {$ref: "#/components/responses/Error"}

  /server/speedtest:
    post:
      summary: Measure writes, reads and deletes inside the server, one test at a time
      x-action: admin:OBDInfo
      requestBody:
        content: {application/json: {schema: {type: object, properties: {
          size: {type: integer, minimum: 0, maximum: 268435456, default: 1048576,
            description: The bytes of each object},
          concurrency: {type: integer, minimum: 1, maximum: 256, default: 16, description: Operations at once},
          seconds: {type: integer, minimum: 1, maximum: 15, default: 5,
            description: For each of the three operations}}}}}
      responses:
        "200":
          description: The speeds
          content: {application/json: {schema: {type: object, required: [items], properties: {
            items: {type: array, items: {
              type: object, required: [operation, requestsPerSecond, bytesPerSecond, medianMs, p99Ms], properties: {
                operation: {enum: [put, get, delete]},
                requestsPerSecond: {type: number},
                bytesPerSecond: {type: integer},
                medianMs: {type: [number, "null"]},
                p99Ms: {type: [number, "null"]}}}}}}}}
        default: {$ref: "#/components/responses/Error"}

  /gateway/list:
    post:
      summary: List the gateways that share the store
      x-action: admin:ServerInfo
      requestBody: {$ref: "#/components/requestBodies/Nothing"}
      responses:
        "200":
          description: The gateways
          content: {application/json: {schema: {type: array, items: {
            type: object, required: [name, version, leads, joined, silentSeconds], properties: {
              name: {type: string},
              version: {type: string},
              leads: {type: boolean},
              joined: {type: string, format: date-time},
              silentSeconds: {type: integer}}}}}}
        default: {$ref: "#/components/responses/Error"}

  /config/show:
    post:
      summary: Show this gateway's running config
      x-action: admin:ConfigUpdate
      requestBody: {$ref: "#/components/requestBodies/Nothing"}
      responses:
        "200":
          description: The config
          content: {application/json: {schema: {
            type: object, required: [file, config, needsRestart, variables], properties: {
              file: {type: [string, "null"]},
              config: {type: object, additionalProperties: true, description: With its secrets hidden},
              needsRestart: {type: array, description: "Keys that wait for a restart, as of the last reload",
                items: {type: string}},
              variables: {type: array, description: Environment variables that can override the file,
                items: {type: string}}}}}}
        default: {$ref: "#/components/responses/Error"}

  /config/reload:
    post:
      summary: Have this gateway read its config file again
      x-action: admin:ConfigUpdate
      requestBody:
        content: {application/json: {schema: {type: object, properties: {
          check: {type: boolean, default: false, description: "Change nothing, and say what a reload would do"}}}}}
      responses:
        "200":
          description: The keys that have changed
          content: {application/json: {schema: {type: object, required: [applied, needsRestart, warnings], properties: {
            applied: {type: array, items: {type: string}},
            needsRestart: {type: array, items: {type: string}},
            warnings: {type: array, items: {type: string}}}}}}
        default: {$ref: "#/components/responses/Error"}

  /request/list:
    post:
      summary: List the requests that this gateway has lately served
      x-action: admin:ServerTrace
      requestBody:
        content: {application/json: {schema: {type: object, properties: {
          since: {type: integer, description: The `last` of an earlier answer},
          notable: {type: boolean, default: false, description: "Only those that failed, or took a second or more"}}}}}
      responses:
        "200":
          description: Oldest first
          content: {application/json: {schema: {type: object, required: [items, last], properties: {
            items: {type: array, items: {$ref: "#/components/schemas/Request"}},
            last: {type: integer}}}}}
        default: {$ref: "#/components/responses/Error"}

  /request/explain:
    post:
      summary: Say who made a recent request, what allowed or refused it, and where its time went
      x-action: admin:ServerTrace
      requestBody:
        required: true
        content: {application/json: {schema: {type: object, required: [id], properties: {
          id: {type: string, description: Its `x-amz-request-id`}}}}}
      responses:
        "200":
          description: The request
          content: {application/json: {schema: {
            allOf: [{$ref: "#/components/schemas/Request"}], type: object, required: [principal, server, about,
            receivedBytes, sentBytes, message, cause, access, stages], properties: {
              principal: {type: [string, "null"], description: The caller's ARN},
              server: {type: string, description: The gateway that served it},
              about: {type: object, additionalProperties: {type: string},
                description: The parameters that say what it was about},
              receivedBytes: {type: integer},
              sentBytes: {type: integer},
              message: {type: [string, "null"], description: The error's message},
              cause: {type: [string, "null"], description: What lay behind the error},
              access: {type: array, items: {type: object, required: [action, resource, decision], properties: {
                action: {type: string},
                resource: {type: string},
                decision: {type: string}}}},
              stages: {
                type: object, required: [authenticate, authorize, lookup, upload, commit, other], description: In
                milliseconds, properties: {
                  authenticate: {type: number},
                  authorize: {type: number},
                  lookup: {type: number},
                  upload: {type: number},
                  commit: {type: number},
                  other: {type: number}}}}}}}
        default: {$ref: "#/components/responses/Error"}

  # Drives and pools

  /usage/show:
    post:
      summary: Show what each storage class and each pool holds
      x-action: admin:DataUsageInfo
      requestBody: {$ref: "#/components/requestBodies/Nothing"}
      responses: {"200": {$ref: "#/components/responses/Usage"}, default: {$ref: "#/components/responses/Error"}}

  /usage/recount:
    post:
      summary: Count what the store holds again
      x-action: admin:Heal
      requestBody: {$ref: "#/components/requestBodies/Nothing"}
      responses: {"200": {$ref: "#/components/responses/Usage"}, default: {$ref: "#/components/responses/Error"}}

  /drive/list:
    post:
      summary: List the drives of all pools
      x-action: admin:StorageInfo
      requestBody: {$ref: "#/components/requestBodies/Nothing"}
      responses:
        "200":
          description: The drives
          content: {application/json: {schema: {type: array, items: {
            type: object, required: [pool, drive, path, state, index, storedBytes, freeBytes, totalBytes, problem],
            properties: {
              pool: {type: string},
              drive: {type: [integer, "null"], description: "Its number, or null if it is not a member"},
              path: {type: string},
              state: {enum: [online, offline, draining, replaced, stuck, blank, unusable]},
              index: {type: boolean, description: It has a mirror of the index},
              storedBytes: {type: [integer, "null"]},
              freeBytes: {type: [integer, "null"]},
              totalBytes: {type: [integer, "null"]},
              problem: {type: [string, "null"]}}}}}}
        default: {$ref: "#/components/responses/Error"}

  /drive/add:
    post:
      summary: Add a drive to a pool
      x-action: admin:ChangeDrives
      requestBody:
        required: true
        content: {application/json: {schema: {type: object, required: [path], properties: {
          pool: {$ref: "#/components/schemas/DrivePool"},
          path: {type: string, description: A blank folder's absolute path at the server}}}}}
      responses:
        "200":
          description: The new drive
          content: {application/json: {schema: {type: object, required: [pool, drive, isInConfig], properties: {
            pool: {type: string},
            drive: {type: integer},
            isInConfig: {type: boolean, description: Whether the config lists the path}}}}}
        default: {$ref: "#/components/responses/Error"}

  /drive/replace:
    post:
      summary: Rebuild a drive that is out on a blank one
      x-action: admin:ChangeDrives
      requestBody:
        required: true
        content: {application/json: {schema: {type: object, required: [path], properties: {
          pool: {$ref: "#/components/schemas/DrivePool"},
          path: {type: string, description: A blank folder's absolute path at the server},
          old: {type: string, description: "The old drive's number or path, if it is not clear which"}}}}}
      responses:
        "200":
          description: The new drive
          content: {application/json: {schema: {
            type: object, required: [pool, drive, replaces, isInConfig], properties: {
              pool: {type: string},
              drive: {type: integer},
              replaces: {type: integer},
              isInConfig: {type: boolean, description: Whether the config lists the path}}}}}
        default: {$ref: "#/components/responses/Error"}

  /drive/drain:
    post:
      summary: Move all that a drive holds to the others, and take it out of its pool
      x-action: admin:ChangeDrives
      requestBody:
        required: true
        content: {application/json: {schema: {type: object, required: [drive], properties: {
          pool: {$ref: "#/components/schemas/DrivePool"},
          drive: {type: string, description: Its number or path},
          apply: {$ref: "#/components/schemas/Apply"},
          cancel: {type: boolean, default: false, description: End the drain and keep the drive; needs no `apply`}}}}}
      responses:
        "200":
          description: The plan
          content: {application/json: {schema: {
            type: object, required: [pool, drive, storedBytes, roomBytes, parityAfter, applied], properties: {
              pool: {type: string},
              drive: {type: integer},
              storedBytes: {type: integer},
              roomBytes: {type: integer, description: On the other drives},
              parityAfter: {type: integer},
              applied: {type: boolean}}}}}
        default: {$ref: "#/components/responses/Error"}

  /pool/drain:
    post:
      summary: Start to move all that a pool holds to another
      x-action: admin:DecommissionPool
      requestBody:
        required: true
        content: {application/json: {schema: {type: object, required: [to], properties: {
          pool: {type: string, description: The pool to empty. Give this or `dataFolder`},
          dataFolder: {type: boolean, default: false, description: Empty the data folder},
          to: {type: string, description: The pool to fill},
          apply: {$ref: "#/components/schemas/Apply"}}}}}
      responses:
        "200":
          description: The plan
          content: {application/json: {schema: {type: object, required: [pool, to, storedBytes, applied], properties: {
            pool: {type: [string, "null"], description: Null for the data folder},
            to: {type: string},
            storedBytes: {type: [integer, "null"], description: Null for the data folder},
            applied: {type: boolean}}}}}
        default: {$ref: "#/components/responses/Error"}

  /pool/status:
    post:
      summary: Show how far the drain of a pool has come
      x-action: admin:DecommissionPool
      requestBody: {$ref: "#/components/requestBodies/Nothing"}
      responses: {"200": {$ref: "#/components/responses/PoolDrain"}, default: {$ref: "#/components/responses/Error"}}

  /pool/stop:
    post:
      summary: Stop the drain of a pool
      x-action: admin:DecommissionPool
      requestBody: {$ref: "#/components/requestBodies/Nothing"}
      responses: {"200": {$ref: "#/components/responses/PoolDrain"}, default: {$ref: "#/components/responses/Error"}}

  /heal/start:
    post:
      summary: Start to look for every shard's file, and rebuild those that are missing
      x-action: admin:Heal
      requestBody:
        content: {application/json: {schema: {type: object, properties: {
          restripe: {type: boolean, default: false,
            description: Also rewrite objects that would get more drives or parity today}}}}}
      responses: {"200": {$ref: "#/components/responses/Pass"}, default: {$ref: "#/components/responses/Error"}}

  /heal/status:
    post:
      summary: Show how far the heal has come
      x-action: admin:Heal
      requestBody: {$ref: "#/components/requestBodies/Nothing"}
      responses: {"200": {$ref: "#/components/responses/Pass"}, default: {$ref: "#/components/responses/Error"}}

  /heal/stop:
    post:
      summary: Stop the heal
      x-action: admin:Heal
      requestBody: {$ref: "#/components/requestBodies/Nothing"}
      responses: {"200": {$ref: "#/components/responses/Pass"}, default: {$ref: "#/components/responses/Error"}}

  /scrub/start:
    post:
      summary: Start to read and verify everything, and repair what parity can
      x-action: admin:Heal
      requestBody:
        content: {application/json: {schema: {type: object, properties: {
          local: {type: boolean, default: false, description: Leave out remote pools}}}}}
      responses: {"200": {$ref: "#/components/responses/Pass"}, default: {$ref: "#/components/responses/Error"}}

  /scrub/status:
    post:
      summary: Show how far the scrub has come
      x-action: admin:Heal
      requestBody: {$ref: "#/components/requestBodies/Nothing"}
      responses: {"200": {$ref: "#/components/responses/Pass"}, default: {$ref: "#/components/responses/Error"}}

  /scrub/stop:
    post:
      summary: Stop the scrub
      x-action: admin:Heal
      requestBody: {$ref: "#/components/requestBodies/Nothing"}
      responses: {"200": {$ref: "#/components/responses/Pass"}, default: {$ref: "#/components/responses/Error"}}

  /scrub/damaged:
    post:
      summary: List the objects that the scrub could not repair
      x-action: admin:Heal
      requestBody: {$ref: "#/components/requestBodies/Page"}
      responses:
        "200":
          description: Up to 1,000 versions
          content: {application/json: {schema: {type: object, required: [items, next], properties: {
            items: {type: array, items: {type: object, required: [bucket, key, version, cause], properties: {
              bucket: {type: string},
              key: {type: string},
              version: {type: string},
              cause: {type: string}}}},
            next: {$ref: "#/components/schemas/Next"}}}}}
        default: {$ref: "#/components/responses/Error"}

  # Backups

  /backup/take:
    post:
      summary: Stream a backup of the index, and keep the blobs that it needs
      x-action: admin:Backup
      requestBody:
        content: {application/json: {schema: {type: object, properties: {
          keep: {type: string, default: 7d, description: How long blobs are kept for it}}}}}
      responses:
        "200":
          description: The backup's file, in chunks. A failure part-way cuts the connection
          content: {application/octet-stream: {}}
        default: {$ref: "#/components/responses/Error"}

  /backup/list:
    post:
      summary: List the backups for which blobs are kept
      x-action: admin:ListBackups
      requestBody: {$ref: "#/components/requestBodies/Nothing"}
      responses:
        "200":
          description: The backups, oldest first
          content: {application/json: {schema: {type: array, items: {
            type: object, required: [id, taken, keptUntil, finished], properties: {
              id: {type: string},
              taken: {type: string, format: date-time},
              keptUntil: {type: string, format: date-time},
              finished: {type: boolean}}}}}}
        default: {$ref: "#/components/responses/Error"}

  /backup/release:
    post:
      summary: Stop keeping blobs for a backup
      x-action: admin:ReleaseBackup
      requestBody:
        required: true
        content: {application/json: {schema: {type: object, required: [id], properties: {
          id: {type: string, description: From the list}}}}}
      responses: {"200": {$ref: "#/components/responses/Done"}, default: {$ref: "#/components/responses/Error"}}

  # Events

  /event/list:
    post:
      summary: Show each notification target's state and backlog
      x-action: admin:ListEventTargets
      requestBody: {$ref: "#/components/requestBodies/Nothing"}
      responses:
        "200":
          description: The targets
          content: {application/json: {schema: {type: array, items: {
            type: object, required: [arn, state, backlog, oldestSeconds, deadLetters, lost, lastErrorAt, lastError],
            properties: {
              arn: {type: string},
              state: {enum: [up, down, unused, not in the config]},
              backlog: {type: integer},
              oldestSeconds: {type: [integer, "null"], description: The age of the first event that waits},
              deadLetters: {type: integer},
              lost: {type: integer},
              lastErrorAt: {type: [string, "null"], format: date-time},
              lastError: {type: [string, "null"]}}}}}}
        default: {$ref: "#/components/responses/Error"}

  /event/test:
    post:
      summary: "Send an `s3:TestEvent` to a target"
      x-action: admin:SendEvents
      requestBody:
        required: true
        content: {application/json: {schema: {type: object, required: [target], properties: {
          target: {$ref: "#/components/schemas/EventTarget"}}}}}
      responses:
        "200":
          description: The target has taken it
          content: {application/json: {schema: {type: object, required: [acknowledged], properties: {
            acknowledged: {const: true}}}}}
        default: {$ref: "#/components/responses/Error"}

  /event/dead:
    post:
      summary: List a target's dead letters
      x-action: admin:ListEventTargets
      requestBody: {$ref: "#/components/requestBodies/DeadLetters"}
      responses:
        "200":
          description: Up to 1,000 events
          content: {application/json: {schema: {type: object, required: [items, next], properties: {
            items: {type: array, items: {
              type: object, required: [time, event, bucket, key, versionId, reason], properties: {
                time: {type: string, format: date-time},
                event: {type: string},
                bucket: {type: string},
                key: {type: string},
                versionId: {type: string},
                reason: {type: string}}}},
            next: {$ref: "#/components/schemas/Next"}}}}}
        default: {$ref: "#/components/responses/Error"}

  /event/retry:
    post:
      summary: Send one page of dead letters again
      x-action: admin:SendEvents
      requestBody: {$ref: "#/components/requestBodies/DeadLetters"}
      responses:
        "200":
          description: The counts
          content: {application/json: {schema: {type: object, required: [delivered, rejected, next], properties: {
            delivered: {type: integer},
            rejected: {type: integer},
            next: {$ref: "#/components/schemas/Next"}}}}}
        default: {$ref: "#/components/responses/Error"}

  /event/discard:
    post:
      summary: Discard one page of dead letters, or the backlog
      x-action: admin:DiscardEvents
      requestBody:
        required: true
        content: {application/json: {schema: {type: object, required: [target], properties: {
          target: {$ref: "#/components/schemas/EventTarget"},
          backlog: {type: boolean, default: false, description: Discard the events that wait instead},
          after: {$ref: "#/components/schemas/After"}}}}}
      responses:
        "200":
          description: The count, or an empty object with `backlog`
          content: {application/json: {schema: {type: object, properties: {
            discarded: {type: integer},
            next: {$ref: "#/components/schemas/Next"}}}}}
        default: {$ref: "#/components/responses/Error"}

  /change/list:
    post:
      summary: Read a bucket's changes in order
      description: Asking for more than is kept is `410 ChangesGone`.
      x-action: admin:ListChanges
      requestBody:
        required: true
        content: {application/json: {schema: {type: object, required: [bucket, since], properties: {
          bucket: {$ref: "#/components/schemas/Bucket"},
          since: {type: string, description: "A cursor, an RFC 3339 time, `oldest` or `now`"},
          waitSeconds: {type: integer, default: 0, description: "How long to wait for a change, of which 25 count"}}}}}
      responses:
        "200":
          description: The changes
          content: {application/json: {schema: {type: object, required: [items, cursor, more], properties: {
            items: {type: array, items: {
              type: object, required: [cursor, time, event, key, versionId, size, etag, class, sequencer], properties: {
                cursor: {type: string},
                time: {type: string, format: date-time},
                event: {type: string},
                key: {type: string},
                versionId: {type: string},
                size: {type: [integer, "null"]},
                etag: {type: [string, "null"]},
                class: {type: [string, "null"]},
                sequencer: {type: string}}}},
            cursor: {type: string, description: The next call's `since`},
            more: {type: boolean, description: Whether there is more to read already}}}}}
        default: {$ref: "#/components/responses/Error"}

  # Remote targets and replication

  /target/list:
    post:
      summary: List the servers that buckets can be replicated to
      x-action: admin:GetBucketTarget
      requestBody: {$ref: "#/components/requestBodies/Nothing"}
      responses:
        "200":
          description: The targets
          content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/RemoteTarget"}}}}
        default: {$ref: "#/components/responses/Error"}

  /target/test:
    post:
      summary: Test a remote target
      x-action: admin:GetBucketTarget
      requestBody:
        required: true
        content: {application/json: {schema: {type: object, required: [name], properties: {
          name: {type: string, description: The target},
          bucket: {type: string, description: A bucket there to test as well},
          lock: {type: boolean, default: false, description: That bucket must have Object Lock}}}}}
      responses:
        "200":
          description: It has passed. A test that fails is an error
          content: {application/json: {schema: {type: object, required: [name, bucket, passed], properties: {
            name: {type: string},
            bucket: {type: [string, "null"]},
            passed: {const: true}}}}}
        default: {$ref: "#/components/responses/Error"}

  /target/add:
    post:
      summary: Test a remote target and store it
      x-action: admin:SetBucketTarget
      requestBody:
        required: true
        content: {application/json: {schema: {
          type: object, required: [name, endpoint, accessKey, secretKey], properties: {
            name: {type: string, description: The target},
            endpoint: {type: string, description: "`http://HOST[:PORT]` or `https://HOST[:PORT]`"},
            region: {type: string, description: The region to sign for},
            accessKey: {type: string, description: A key at the target},
            secretKey: {type: string, description: Its secret},
            caFile: {type: string, description: "The absolute path, at the server, of the certificates to trust"},
            clientCert: {type: string, description: "Likewise, of a client certificate"},
            clientKey: {type: string, description: "Likewise, of its key. The two go together"},
            bandwidth: {type: integer, minimum: 1024, description: The most bytes in a second},
            healthIntervalMs: {type: integer, description: The time between checks of its health},
            bucket: {type: string, description: A bucket there to test as well},
            lock: {type: boolean, default: false, description: That bucket must have Object Lock},
            replace: {type: boolean, default: false, description: Change the target if it exists}}}}}
      responses:
        "200":
          description: The target
          content: {application/json: {schema: {$ref: "#/components/schemas/RemoteTarget"}}}
        default: {$ref: "#/components/responses/Error"}

  /target/remove:
    post:
      summary: Remove a remote target that no rule uses
      x-action: admin:SetBucketTarget
      requestBody:
        required: true
        content: {application/json: {schema: {type: object, required: [name], properties: {
          name: {type: string, description: The target}}}}}
      responses: {"200": {$ref: "#/components/responses/Done"}, default: {$ref: "#/components/responses/Error"}}

  /replication/add:
    post:
      summary: Add a replication rule, or replace the one with that target and prefix
      x-action: admin:SetBucketTarget
      requestBody:
        required: true
        content: {application/json: {schema: {type: object, required: [bucket, target], properties: {
          bucket: {$ref: "#/components/schemas/Bucket"},
          target: {$ref: "#/components/schemas/Link"},
          prefix: {$ref: "#/components/schemas/Prefix"},
          deletes: {type: boolean, default: false, description: Replicate the deletion of versions too}}}}}
      responses:
        "200":
          description: The rule
          content: {application/json: {schema: {type: object, required: [id, destination], properties: {
            id: {type: string},
            destination: {type: string, description: An ARN}}}}}
        default: {$ref: "#/components/responses/Error"}

  /replication/remove:
    post:
      summary: Remove a bucket's rules for one target
      x-action: admin:SetBucketTarget
      requestBody:
        required: true
        content: {application/json: {schema: {type: object, required: [bucket, target], properties: {
          bucket: {$ref: "#/components/schemas/Bucket"},
          target: {$ref: "#/components/schemas/Link"},
          apply: {$ref: "#/components/schemas/Apply"}}}}}
      responses:
        "200":
          description: What goes
          content: {application/json: {schema: {type: object, required: [rules, backlog, applied], properties: {
            rules: {type: integer},
            backlog: {type: integer, description: Changes that have not been sent},
            applied: {type: boolean}}}}}
        default: {$ref: "#/components/responses/Error"}

  /replication/status:
    post:
      summary: Show how far each target has come
      x-action: admin:ReplicationInfo
      requestBody:
        content: {application/json: {schema: {type: object, properties: {
          bucket: {type: string, description: The bucket; all if left out},
          hurry: {type: boolean, default: false, description: Have the watermarks brought up to date}}}}}
      responses:
        "200":
          description: One item for each bucket and target
          content: {application/json: {schema: {type: object, required: [now, items], properties: {
            now: {type: string, format: date-time},
            items: {type: array, items: {
              type: object, required: [bucket, target, state, watermark, backlog, setAside, lagSeconds, lastErrorAt,
              lastError], properties: {
                bucket: {type: string},
                target: {type: string},
                state: {enum: [starting, up, down, resyncing, disabled]},
                watermark: {type: [string, "null"], format: date-time,
                  description: Everything from before it is at the target},
                backlog: {type: integer},
                setAside: {type: integer, description: Those of the backlog that keep failing},
                lagSeconds: {type: [number, "null"]},
                lastErrorAt: {type: [string, "null"], format: date-time},
                lastError: {type: [string, "null"]}}}}}}}}
        default: {$ref: "#/components/responses/Error"}

  /replication/failed:
    post:
      summary: List the versions that keep failing
      x-action: admin:ReplicationDiff
      requestBody: {$ref: "#/components/requestBodies/LinkPage"}
      responses:
        "200":
          description: One page of them
          content: {application/json: {schema: {type: object, required: [items, next], properties: {
            items: {type: array, items: {type: object, required: [key, versionId, since, reason], properties: {
              key: {type: string},
              versionId: {type: string},
              since: {type: string, format: date-time},
              reason: {type: string}}}},
            next: {$ref: "#/components/schemas/Next"}}}}}
        default: {$ref: "#/components/responses/Error"}

  /replication/verify:
    post:
      summary: Compare one page of versions with the target
      x-action: admin:ReplicationDiff
      requestBody:
        required: true
        content: {application/json: {schema: {type: object, required: [bucket, target], properties: {
          bucket: {$ref: "#/components/schemas/Bucket"},
          target: {$ref: "#/components/schemas/Link"},
          there: {type: boolean, default: false,
            description: "Go through the target's versions, for those that only it has"},
          after: {$ref: "#/components/schemas/After"}}}}}
      responses: {"200": {$ref: "#/components/responses/Differences"}, default: {$ref: "#/components/responses/Error"}}

  /replication/repair:
    post:
      summary: Compare one page of versions, and send again those that differ
      x-action: admin:SetBucketTarget
      requestBody: {$ref: "#/components/requestBodies/LinkPage"}
      responses: {"200": {$ref: "#/components/responses/Differences"}, default: {$ref: "#/components/responses/Error"}}

  # Sites. A server that is in no group refuses these.

  /site/status:
    post:
      summary: Show each site's state, and what is wrong
      x-action: admin:SiteReplicationInfo
      requestBody: {$ref: "#/components/requestBodies/Nothing"}
      responses:
        "200":
          description: The group
          content: {application/json: {schema: {
            type: object, required: [primary, epoch, sites, problems, notes], properties: {
              primary: {type: string},
              epoch: {type: integer},
              sites: {type: array, items: {
                type: object, required: [site, locality, primary, state, homes, copies], properties: {
                  site: {type: string},
                  locality: {type: string},
                  primary: {type: boolean},
                  state: {enum: [this site, in step, differs, down, left]},
                  homes: {type: integer, description: Buckets whose home it is},
                  copies: {type: integer, description: Other buckets that it holds}}}},
              problems: {type: array, items: {type: string}},
              notes: {type: array, items: {type: string}}}}}}
        default: {$ref: "#/components/responses/Error"}

  /site/join:
    post:
      summary: Take in a site that has left, or whose identities clash
      x-action: admin:SiteReplicationAdd
      requestBody: {$ref: "#/components/requestBodies/Site"}
      responses:
        "200":
          description: What becomes of its identities
          content: {application/json: {schema: {
            type: object, required: [site, adopted, overruled, applied], properties: {
              site: {type: string},
              adopted: {type: array, items: {type: string}},
              overruled: {type: array, description: Those for which the group's stand, items: {type: string}},
              applied: {type: boolean}}}}}
        default: {$ref: "#/components/responses/Error"}

  /site/leave:
    post:
      summary: Take a site out of the group
      x-action: admin:SiteReplicationRemove
      requestBody: {$ref: "#/components/requestBodies/Site"}
      responses:
        "200":
          description: What leaves
          content: {application/json: {schema: {type: object, required: [site, takesBuckets, applied], properties: {
            site: {type: string},
            takesBuckets: {type: array, description: Those that only it holds, items: {type: string}},
            applied: {type: boolean}}}}}
        default: {$ref: "#/components/responses/Error"}

  /site/promote:
    post:
      summary: Make the site that is asked the primary
      x-action: admin:PromoteSite
      requestBody:
        content: {application/json: {schema: {type: object, properties: {
          apply: {$ref: "#/components/schemas/Apply"}}}}}
      responses:
        "200":
          description: The change
          content: {application/json: {schema: {
            type: object, required: [primary, before, reachable, applied], properties: {
              primary: {type: string},
              before: {type: string},
              reachable: {type: boolean, description: Whether the old primary answers},
              applied: {type: boolean}}}}}
        default: {$ref: "#/components/responses/Error"}

  /site/rehome:
    post:
      summary: Make the site that is asked the home of buckets that it serves
      x-action: admin:PromoteSite
      requestBody:
        content: {application/json: {schema: {type: object, properties: {
          bucket: {type: string, description: One bucket. Give this or `from`},
          from: {type: string, description: The site whose buckets to take},
          apply: {$ref: "#/components/schemas/Apply"}}}}}
      responses:
        "200":
          description: The buckets that move
          content: {application/json: {schema: {type: array, items: {
            type: object, required: [bucket, home, before, reachable, applied, warning], properties: {
              bucket: {type: string},
              home: {type: string},
              before: {type: string},
              reachable: {type: boolean, description: Whether the old home answers},
              applied: {type: boolean},
              warning: {type: [string, "null"]}}}}}}
        default: {$ref: "#/components/responses/Error"}

  /site/ask:
    post:
      summary: Answer another site of the group. It is not for other clients
      x-action: admin:SiteReplicationOperation
      requestBody:
        required: true
        content: {application/json: {schema: {type: object, required: [question], properties: {
          question: {type: string, description: In the sites' own encoding}}}}}
      responses:
        "200":
          description: The answer
          content: {application/json: {schema: {type: object, required: [answer], properties: {
            answer: {type: string, description: Sealed under the caller's secret key}}}}}
        default: {$ref: "#/components/responses/Error"}

components:
  securitySchemes:
    SigV4:
      type: apiKey
      in: header
      name: Authorization
      description: >-
        AWS Signature Version 4, for the service `s3` and any region. It must cover the body's SHA-256, so
        `UNSIGNED-PAYLOAD` is refused. Temporary credentials add `X-Amz-Security-Token`.

  requestBodies:
    Nothing: {content: {application/json: {schema: {type: object, properties: {}}}}}
    InAccount:
      content: {application/json: {schema: {type: object, properties: {
        account: {$ref: "#/components/schemas/Account"}}}}}
    Named:
      required: true
      content: {application/json: {schema: {type: object, required: [name], properties: {
        account: {$ref: "#/components/schemas/Account"},
        name: {type: string, description: "Of the user, group, role or policy"}}}}}
    Member:
      required: true
      content: {application/json: {schema: {type: object, required: [name, user], properties: {
        account: {$ref: "#/components/schemas/Account"},
        name: {type: string, description: The group},
        user: {type: string, description: The member}}}}}
    Holder:
      required: true
      content: {application/json: {schema: {type: object, required: [name], properties: {
        account: {$ref: "#/components/schemas/Account"},
        name: {type: string, description: The policy},
        user: {type: string, description: "The holder. Give one of `user`, `group` and `role`"},
        group: {type: string, description: "The holder, if a group"},
        role: {type: string, description: "The holder, if a role"}}}}}
    AccessKey:
      required: true
      content: {application/json: {schema: {type: object, required: [accessKey], properties: {
        account: {type: string, description: "If given, the key must be of this account"},
        accessKey: {type: string, description: The key's id}}}}}
    Page:
      content: {application/json: {schema: {type: object, properties: {
        after: {$ref: "#/components/schemas/After"}}}}}
    Bucket:
      required: true
      content: {application/json: {schema: {type: object, required: [bucket], properties: {
        bucket: {$ref: "#/components/schemas/Bucket"}}}}}
    Setting:
      required: true
      content: {application/json: {schema: {type: object, required: [bucket, setting], properties: {
        bucket: {$ref: "#/components/schemas/Bucket"},
        setting: {$ref: "#/components/schemas/Setting"}}}}}
    Version:
      required: true
      content: {application/json: {schema: {type: object, required: [bucket, key], properties: {
        bucket: {$ref: "#/components/schemas/Bucket"},
        key: {$ref: "#/components/schemas/Key"},
        versionId: {$ref: "#/components/schemas/VersionId"}}}}}
    DeadLetters:
      required: true
      content: {application/json: {schema: {type: object, required: [target], properties: {
        target: {$ref: "#/components/schemas/EventTarget"},
        after: {$ref: "#/components/schemas/After"}}}}}
    LinkPage:
      required: true
      content: {application/json: {schema: {type: object, required: [bucket, target], properties: {
        bucket: {$ref: "#/components/schemas/Bucket"},
        target: {$ref: "#/components/schemas/Link"},
        after: {$ref: "#/components/schemas/After"}}}}}
    Site:
      required: true
      content: {application/json: {schema: {type: object, required: [site], properties: {
        site: {type: string, description: The site's name},
        apply: {$ref: "#/components/schemas/Apply"}}}}}

  responses:
    Error:
      description: A refusal or a failure, with one of IAM's codes
      content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
    S3Error:
      description: A refusal or a failure, with S3's status and code or with IAM's
      content: {application/json: {schema: {allOf: [{$ref: "#/components/schemas/Error"}], type: object, properties: {
        requestId: {type: [string, "null"],
          description: "Of the S3 request that was refused, for `request/explain`. Null or absent if there was
          none"}}}}}
    Done: {description: An empty object, content: {application/json: {schema: {type: object}}}}
    NewKey:
      description: The new key
      content: {application/json: {schema: {
        allOf: [{$ref: "#/components/schemas/AccessKey"}], type: object, properties: {
          secretKey: {type: string, description: "Only if it was generated, and only this once"}}}}}
    Entities:
      description: All of the account's
      content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Entity"}}}}
    Group:
      description: The group
      content: {application/json: {schema: {
        allOf: [{$ref: "#/components/schemas/Entity"}], type: object, required: [arn, inlinePolicies, members],
        properties: {
          disabled: {type: boolean, description: Only if `mc` or an import has disabled the group},
          arn: {type: string},
          inlinePolicies: {type: array, items: {type: string}},
          members: {type: array, items: {type: string}}}}}}
    Role:
      description: The role
      content: {application/json: {schema: {
        allOf: [{$ref: "#/components/schemas/Entity"}], type: object, required: [arn, inlinePolicies, maxSessionSeconds,
        trust], properties: {
          arn: {type: string},
          inlinePolicies: {type: array, items: {type: string}},
          maxSessionSeconds: {type: integer},
          trust: {type: object, additionalProperties: true, description: The trust policy}}}}}
    Quota:
      description: What the bucket holds, and may hold
      content: {application/json: {schema: {$ref: "#/components/schemas/Quota"}}}
    Usage:
      description: What is stored
      content: {application/json: {schema: {type: object, required: [classes, pools, held], properties: {
        classes: {type: array, items: {type: object, required: [class, pool, objects, bytes], properties: {
          class: {type: string},
          pool: {type: string},
          objects: {type: integer},
          bytes: {type: integer, description: The objects' own}}}},
        pools: {type: array, items: {
          type: object, required: [pool, kind, state, storedBytes, roomBytes, queuedRepairs], properties: {
            pool: {type: string},
            kind: {enum: [drives, remote, data folder, unknown]},
            state: {type: string, description: "`online`, or what is wrong"},
            storedBytes: {type: [integer, "null"],
              description: Without the bodies that are in the index. Null for the data folder},
            roomBytes: {type: [integer, "null"], description: Only for a pool of drives},
            queuedRepairs: {type: integer, description: "Counted up to 10,000"}}}},
        held: {type: array, items: {type: object, required: [kind, count, bytes], properties: {
          kind: {enum: [objects, versions, markers, uploads, log]},
          count: {type: [integer, "null"], description: Null until the store has been counted},
          bytes: {type: [integer, "null"]}}}}}}}}
    Pass:
      description: The running or last pass
      content: {application/json: {schema: {
        type: object, required: [state, started, ended, checked, bytes, repaired, failed], properties: {
          state: {$ref: "#/components/schemas/PassState"},
          started: {type: [string, "null"], format: date-time},
          ended: {type: [string, "null"], format: date-time},
          checked: {type: integer},
          bytes: {type: integer},
          repaired: {type: integer},
          failed: {type: integer}}}}}
    PoolDrain:
      description: The running or last drain
      content: {application/json: {schema: {
        type: object, required: [state, pool, to, started, ended, moved, bytes, failed, storedBytes], properties: {
          state: {$ref: "#/components/schemas/PassState"},
          pool: {type: [string, "null"], description: "Null for the data folder, and before the first drain"},
          to: {type: [string, "null"]},
          started: {type: [string, "null"], format: date-time},
          ended: {type: [string, "null"], format: date-time},
          moved: {type: integer},
          bytes: {type: integer},
          failed: {type: integer},
          storedBytes: {type: [integer, "null"], description: What the pool still holds}}}}}
    Differences:
      description: One page of the comparison
      content: {application/json: {schema: {type: object, required: [items, compared, pending, next], properties: {
        items: {type: array, items: {type: object, required: [key, versionId, difference], properties: {
          key: {type: string},
          versionId: {type: string},
          difference: {enum: [missing, different, not deleted, set aside, only there]}}}},
        compared: {type: integer},
        pending: {type: integer, description: "Versions that are on their way, and so were not compared"},
        next: {$ref: "#/components/schemas/Next"}}}}}

  schemas:
    Account: {type: string, description: The account's name or id; the first account if left out}
    After: {type: string, description: The `next` of the page before}
    Apply: {type: boolean, default: false, description: Do it; otherwise nothing changes and the answer says what would}
    Bucket: {type: string, description: The bucket's name}
    DrivePool: {type: string, description: The pool; needed only if there are several and none alone knows the drive}
    EventTarget: {type: string, description: "The target, as `ID:KIND` or its ARN"}
    Expires: {type: string, format: date-time, description: When the key stops working; never if left out}
    Key: {type: string, description: The object's key}
    Link: {type: string, description: "`TARGET:BUCKET`, or `TARGET` for its bucket of the same name"}
    NewAccessKey: {type: string, description: The new key's id; generated if left out}
    NewSecretKey: {type: string, description: Its secret; generated if left out}
    Next: {type: [string, "null"], description: "The next call's `after`, or null on the last page"}
    Prefix: {type: string, description: Only keys that start with this}
    Setting: {enum: [versioning, objectLock, lifecycle, encryption, policy, cors, notifications, replication, tags,
      website, publicAccessBlock, ownership],
      description: Which of the bucket's settings}
    VersionId: {type: string, description: The version; the current one if left out}
    Error: {type: object, required: [code, message], properties: {
      code: {type: string},
      message: {type: string}}}
    Entity: {type: object, required: [name, created, policies], properties: {
      name: {type: string},
      created: {type: string, format: date-time},
      policies: {type: array, description: The managed policies that are attached, items: {type: string}}}}
    AccessKey: {type: object, required: [account, user, status, created, expires, accessKey], properties: {
      account: {type: string, description: The account's id},
      user: {type: [string, "null"], description: Null for the root user},
      status: {enum: [active, disabled, expired]},
      created: {type: string, format: date-time},
      expires: {type: [string, "null"], format: date-time},
      accessKey: {type: string}}}
    Quota: {type: object, required: [bucket, objects, quotaObjects, bytes, quotaBytes], properties: {
      bucket: {type: string},
      objects: {type: integer},
      quotaObjects: {type: [integer, "null"], description: Null if there is no limit},
      bytes: {type: integer},
      quotaBytes: {type: [integer, "null"], description: Null if there is no limit}}}
    Request: {type: object, required: [id, time, status, code, api, method, path, caller, source, ms], properties: {
      id: {type: string},
      time: {type: string, format: date-time},
      status: {type: integer, description: "499 if the connection ended before the answer"},
      code: {type: [string, "null"], description: The error's code},
      api: {type: string, description: The operation},
      method: {type: string},
      path: {type: string},
      caller: {type: [string, "null"]},
      source: {type: string, description: The client's IP address},
      ms: {type: number, description: Until the response's head}}}
    RemoteTarget: {
      type: object, required: [name, endpoint, region, from, bandwidthBytes, state, lastErrorAt, lastError],
      properties: {
        name: {type: string},
        endpoint: {type: string},
        region: {type: string},
        from: {enum: [config, command]},
        bandwidthBytes: {type: [integer, "null"], description: The limit for a second},
        state: {enum: [up, down]},
        lastErrorAt: {type: [string, "null"], format: date-time},
        lastError: {type: [string, "null"]}}}
    PassState: {enum: [never run, running, stopped, done]}

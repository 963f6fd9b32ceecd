# Generated from src/notifications/crd.rs by `UPDATE_CRD=1 cargo test --test notifications crd`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: configs.reloader.external-secrets.io
spec:
  group: reloader.external-secrets.io
  names:
    kind: Config
    plural: configs
    singular: config
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          Refreshes or restarts objects when a notification says that a secret has
          changed.
        properties:
          spec:
            description: >-
              Where notifications about secrets come from, and which objects they refresh or
              restart.
            properties:
              destinationsToWatch:
                items:
                  description: "Objects to act on: `type`, and the block of that name."
                  properties:
                    deployment:
                      description: An object must pass all three filters. An empty one passes everything.
                      nullable: true
                      properties:
                        labelSelectors:
                          description: >-
                            A label selector is a label query over a set of resources. The result of
                            matchLabels and matchExpressions are ANDed. An empty label selector matches all
                            objects. A null label selector matches no objects.
                          nullable: true
                          properties:
                            matchExpressions:
                              description: >-
                                matchExpressions is a list of label selector requirements. The requirements are
                                ANDed.
                              items:
                                description: >-
                                  A label selector requirement is a selector that contains values, a key, and an
                                  operator that relates the key and values.
                                properties:
                                  key:
                                    description: key is the label key that the selector applies to.
                                    type: string
                                  operator:
                                    description: >-
                                      operator represents a key's relationship to a set of values. Valid operators
                                      are In, NotIn, Exists and DoesNotExist.
                                    type: string
                                  values:
                                    description: >-
                                      values is an array of string values. If the operator is In or NotIn, the values
                                      array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                      array must be empty. This array is replaced during a strategic merge patch.
                                    items:
                                      type: string
                                    type: array
                                required:
                                - key
                                - operator
                                type: object
                              type: array
                            matchLabels:
                              additionalProperties:
                                type: string
                              description: >-
                                matchLabels is a map of {key,value} pairs. A single {key,value} in the
                                matchLabels map is equivalent to an element of matchExpressions, whose key field is
                                "key", the operator is "In", and the values array contains only "value". The
                                requirements are ANDed.
                              type: object
                          type: object
                        names:
                          items:
                            type: string
                          nullable: true
                          type: array
                        namespaceSelectors:
                          description: Any one of these must select the object's namespace.
                          items:
                            description: >-
                              A label selector is a label query over a set of resources. The result of
                              matchLabels and matchExpressions are ANDed. An empty label selector matches all
                              objects. A null label selector matches no objects.
                            properties:
                              matchExpressions:
                                description: >-
                                  matchExpressions is a list of label selector requirements. The requirements are
                                  ANDed.
                                items:
                                  description: >-
                                    A label selector requirement is a selector that contains values, a key, and an
                                    operator that relates the key and values.
                                  properties:
                                    key:
                                      description: key is the label key that the selector applies to.
                                      type: string
                                    operator:
                                      description: >-
                                        operator represents a key's relationship to a set of values. Valid operators
                                        are In, NotIn, Exists and DoesNotExist.
                                      type: string
                                    values:
                                      description: >-
                                        values is an array of string values. If the operator is In or NotIn, the values
                                        array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                        array must be empty. This array is replaced during a strategic merge patch.
                                      items:
                                        type: string
                                      type: array
                                  required:
                                  - key
                                  - operator
                                  type: object
                                type: array
                              matchLabels:
                                additionalProperties:
                                  type: string
                                description: >-
                                  matchLabels is a map of {key,value} pairs. A single {key,value} in the
                                  matchLabels map is equivalent to an element of matchExpressions, whose key field is
                                  "key", the operator is "In", and the values array contains only "value". The
                                  requirements are ANDed.
                                type: object
                            type: object
                          nullable: true
                          type: array
                      type: object
                    externalSecret:
                      description: An object must pass all three filters. An empty one passes everything.
                      nullable: true
                      properties:
                        labelSelectors:
                          description: >-
                            A label selector is a label query over a set of resources. The result of
                            matchLabels and matchExpressions are ANDed. An empty label selector matches all
                            objects. A null label selector matches no objects.
                          nullable: true
                          properties:
                            matchExpressions:
                              description: >-
                                matchExpressions is a list of label selector requirements. The requirements are
                                ANDed.
                              items:
                                description: >-
                                  A label selector requirement is a selector that contains values, a key, and an
                                  operator that relates the key and values.
                                properties:
                                  key:
                                    description: key is the label key that the selector applies to.
                                    type: string
                                  operator:
                                    description: >-
                                      operator represents a key's relationship to a set of values. Valid operators
                                      are In, NotIn, Exists and DoesNotExist.
                                    type: string
                                  values:
                                    description: >-
                                      values is an array of string values. If the operator is In or NotIn, the values
                                      array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                      array must be empty. This array is replaced during a strategic merge patch.
                                    items:
                                      type: string
                                    type: array
                                required:
                                - key
                                - operator
                                type: object
                              type: array
                            matchLabels:
                              additionalProperties:
                                type: string
                              description: >-
                                matchLabels is a map of {key,value} pairs. A single {key,value} in the
                                matchLabels map is equivalent to an element of matchExpressions, whose key field is
                                "key", the operator is "In", and the values array contains only "value". The
                                requirements are ANDed.
                              type: object
                          type: object
                        names:
                          items:
                            type: string
                          nullable: true
                          type: array
                        namespaceSelectors:
                          description: Any one of these must select the object's namespace.
                          items:
                            description: >-
                              A label selector is a label query over a set of resources. The result of
                              matchLabels and matchExpressions are ANDed. An empty label selector matches all
                              objects. A null label selector matches no objects.
                            properties:
                              matchExpressions:
                                description: >-
                                  matchExpressions is a list of label selector requirements. The requirements are
                                  ANDed.
                                items:
                                  description: >-
                                    A label selector requirement is a selector that contains values, a key, and an
                                    operator that relates the key and values.
                                  properties:
                                    key:
                                      description: key is the label key that the selector applies to.
                                      type: string
                                    operator:
                                      description: >-
                                        operator represents a key's relationship to a set of values. Valid operators
                                        are In, NotIn, Exists and DoesNotExist.
                                      type: string
                                    values:
                                      description: >-
                                        values is an array of string values. If the operator is In or NotIn, the values
                                        array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                        array must be empty. This array is replaced during a strategic merge patch.
                                      items:
                                        type: string
                                      type: array
                                  required:
                                  - key
                                  - operator
                                  type: object
                                type: array
                              matchLabels:
                                additionalProperties:
                                  type: string
                                description: >-
                                  matchLabels is a map of {key,value} pairs. A single {key,value} in the
                                  matchLabels map is equivalent to an element of matchExpressions, whose key field is
                                  "key", the operator is "In", and the values array contains only "value". The
                                  requirements are ANDed.
                                type: object
                            type: object
                          nullable: true
                          type: array
                      type: object
                    matchStrategy:
                      description: Which objects an event concerns, in place of the default match.
                      nullable: true
                      properties:
                        conditions:
                          description: All must hold. An empty list means equal to the secret's identifier.
                          items:
                            properties:
                              operation:
                                description: "`Equal`, `NotEqual`, `Contains`, `NotContains` or `RegularExpression`."
                                type: string
                              value:
                                description: May hold variables.
                                type: string
                            required:
                            - operation
                            - value
                            type: object
                          type: array
                        path:
                          description: Such as `spec.data[*].remoteRef.key`.
                          type: string
                      required:
                      - conditions
                      - path
                      type: object
                    pushSecret:
                      description: An object must pass all three filters. An empty one passes everything.
                      nullable: true
                      properties:
                        labelSelectors:
                          description: >-
                            A label selector is a label query over a set of resources. The result of
                            matchLabels and matchExpressions are ANDed. An empty label selector matches all
                            objects. A null label selector matches no objects.
                          nullable: true
                          properties:
                            matchExpressions:
                              description: >-
                                matchExpressions is a list of label selector requirements. The requirements are
                                ANDed.
                              items:
                                description: >-
                                  A label selector requirement is a selector that contains values, a key, and an
                                  operator that relates the key and values.
                                properties:
                                  key:
                                    description: key is the label key that the selector applies to.
                                    type: string
                                  operator:
                                    description: >-
                                      operator represents a key's relationship to a set of values. Valid operators
                                      are In, NotIn, Exists and DoesNotExist.
                                    type: string
                                  values:
                                    description: >-
                                      values is an array of string values. If the operator is In or NotIn, the values
                                      array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                      array must be empty. This array is replaced during a strategic merge patch.
                                    items:
                                      type: string
                                    type: array
                                required:
                                - key
                                - operator
                                type: object
                              type: array
                            matchLabels:
                              additionalProperties:
                                type: string
                              description: >-
                                matchLabels is a map of {key,value} pairs. A single {key,value} in the
                                matchLabels map is equivalent to an element of matchExpressions, whose key field is
                                "key", the operator is "In", and the values array contains only "value". The
                                requirements are ANDed.
                              type: object
                          type: object
                        names:
                          items:
                            type: string
                          nullable: true
                          type: array
                        namespaceSelectors:
                          description: Any one of these must select the object's namespace.
                          items:
                            description: >-
                              A label selector is a label query over a set of resources. The result of
                              matchLabels and matchExpressions are ANDed. An empty label selector matches all
                              objects. A null label selector matches no objects.
                            properties:
                              matchExpressions:
                                description: >-
                                  matchExpressions is a list of label selector requirements. The requirements are
                                  ANDed.
                                items:
                                  description: >-
                                    A label selector requirement is a selector that contains values, a key, and an
                                    operator that relates the key and values.
                                  properties:
                                    key:
                                      description: key is the label key that the selector applies to.
                                      type: string
                                    operator:
                                      description: >-
                                        operator represents a key's relationship to a set of values. Valid operators
                                        are In, NotIn, Exists and DoesNotExist.
                                      type: string
                                    values:
                                      description: >-
                                        values is an array of string values. If the operator is In or NotIn, the values
                                        array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                        array must be empty. This array is replaced during a strategic merge patch.
                                      items:
                                        type: string
                                      type: array
                                  required:
                                  - key
                                  - operator
                                  type: object
                                type: array
                              matchLabels:
                                additionalProperties:
                                  type: string
                                description: >-
                                  matchLabels is a map of {key,value} pairs. A single {key,value} in the
                                  matchLabels map is equivalent to an element of matchExpressions, whose key field is
                                  "key", the operator is "In", and the values array contains only "value". The
                                  requirements are ANDed.
                                type: object
                            type: object
                          nullable: true
                          type: array
                      type: object
                    type:
                      enum:
                      - ExternalSecret
                      - Deployment
                      - PushSecret
                      - WorkflowRunTemplate
                      type: string
                    updateStrategy:
                      description: What is done to an object, in place of the default annotations.
                      nullable: true
                      properties:
                        operation:
                          description: "`Patch`, `PatchStatus` or `Delete`."
                          type: string
                        patchOperationConfig:
                          nullable: true
                          properties:
                            path:
                              description: A JSON Pointer, such as `/metadata/annotations`.
                              type: string
                            template:
                              description: JSON to merge in at `path`, or else one string. Strings may hold variables.
                              type: string
                          required:
                          - path
                          - template
                          type: object
                      required:
                      - operation
                      type: object
                    waitStrategy:
                      description: "What to wait for between objects, in place of the default wait: `condition`, then `time`."
                      nullable: true
                      properties:
                        condition:
                          description: An entry of the object's `status.conditions`.
                          nullable: true
                          properties:
                            maxRetries:
                              description: Default 18.
                              format: int32
                              nullable: true
                              type: integer
                            message:
                              description: Text that the message must contain.
                              nullable: true
                              type: string
                            reason:
                              nullable: true
                              type: string
                            retryTimeout:
                              description: The time between two reads, default `10s`.
                              nullable: true
                              type: string
                            status:
                              description: Default `True`.
                              nullable: true
                              type: string
                            transitionedAfter:
                              description: The least age of `lastTransitionTime`.
                              nullable: true
                              type: string
                            type:
                              type: string
                            updatedAfter:
                              description: The least age of `lastUpdateTime`.
                              nullable: true
                              type: string
                          required:
                          - type
                          type: object
                        time:
                          description: A Go duration.
                          nullable: true
                          type: string
                      type: object
                    workflowRunTemplate:
                      description: An object must pass all three filters. An empty one passes everything.
                      nullable: true
                      properties:
                        labelSelectors:
                          description: >-
                            A label selector is a label query over a set of resources. The result of
                            matchLabels and matchExpressions are ANDed. An empty label selector matches all
                            objects. A null label selector matches no objects.
                          nullable: true
                          properties:
                            matchExpressions:
                              description: >-
                                matchExpressions is a list of label selector requirements. The requirements are
                                ANDed.
                              items:
                                description: >-
                                  A label selector requirement is a selector that contains values, a key, and an
                                  operator that relates the key and values.
                                properties:
                                  key:
                                    description: key is the label key that the selector applies to.
                                    type: string
                                  operator:
                                    description: >-
                                      operator represents a key's relationship to a set of values. Valid operators
                                      are In, NotIn, Exists and DoesNotExist.
                                    type: string
                                  values:
                                    description: >-
                                      values is an array of string values. If the operator is In or NotIn, the values
                                      array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                      array must be empty. This array is replaced during a strategic merge patch.
                                    items:
                                      type: string
                                    type: array
                                required:
                                - key
                                - operator
                                type: object
                              type: array
                            matchLabels:
                              additionalProperties:
                                type: string
                              description: >-
                                matchLabels is a map of {key,value} pairs. A single {key,value} in the
                                matchLabels map is equivalent to an element of matchExpressions, whose key field is
                                "key", the operator is "In", and the values array contains only "value". The
                                requirements are ANDed.
                              type: object
                          type: object
                        names:
                          items:
                            type: string
                          nullable: true
                          type: array
                        namespaceSelectors:
                          description: Any one of these must select the object's namespace.
                          items:
                            description: >-
                              A label selector is a label query over a set of resources. The result of
                              matchLabels and matchExpressions are ANDed. An empty label selector matches all
                              objects. A null label selector matches no objects.
                            properties:
                              matchExpressions:
                                description: >-
                                  matchExpressions is a list of label selector requirements. The requirements are
                                  ANDed.
                                items:
                                  description: >-
                                    A label selector requirement is a selector that contains values, a key, and an
                                    operator that relates the key and values.
                                  properties:
                                    key:
                                      description: key is the label key that the selector applies to.
                                      type: string
                                    operator:
                                      description: >-
                                        operator represents a key's relationship to a set of values. Valid operators
                                        are In, NotIn, Exists and DoesNotExist.
                                      type: string
                                    values:
                                      description: >-
                                        values is an array of string values. If the operator is In or NotIn, the values
                                        array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                        array must be empty. This array is replaced during a strategic merge patch.
                                      items:
                                        type: string
                                      type: array
                                  required:
                                  - key
                                  - operator
                                  type: object
                                type: array
                              matchLabels:
                                additionalProperties:
                                  type: string
                                description: >-
                                  matchLabels is a map of {key,value} pairs. A single {key,value} in the
                                  matchLabels map is equivalent to an element of matchExpressions, whose key field is
                                  "key", the operator is "In", and the values array contains only "value". The
                                  requirements are ANDed.
                                type: object
                            type: object
                          nullable: true
                          type: array
                      type: object
                  required:
                  - type
                  type: object
                type: array
              notificationSources:
                items:
                  description: "A source of notifications: `type`, and the block of that name."
                  properties:
                    awsSqs:
                      description: An SQS queue that receives Secrets Manager's events.
                      nullable: true
                      properties:
                        auth:
                          properties:
                            authMethod:
                              description: "`static`, with `secretRef`, or `irsa`, with `serviceAccountRef`."
                              type: string
                            region:
                              type: string
                            secretRef:
                              nullable: true
                              properties:
                                accessKeyIdSecretRef:
                                  description: One key of a Secret.
                                  properties:
                                    key:
                                      type: string
                                    name:
                                      type: string
                                    namespace:
                                      type: string
                                  required:
                                  - key
                                  - name
                                  - namespace
                                  type: object
                                secretAccessKeySecretRef:
                                  description: One key of a Secret.
                                  properties:
                                    key:
                                      type: string
                                    name:
                                      type: string
                                    namespace:
                                      type: string
                                  required:
                                  - key
                                  - name
                                  - namespace
                                  type: object
                              required:
                              - accessKeyIdSecretRef
                              - secretAccessKeySecretRef
                              type: object
                            serviceAccountRef:
                              description: A ServiceAccount for which tokens are requested.
                              nullable: true
                              properties:
                                audiences:
                                  items:
                                    type: string
                                  nullable: true
                                  type: array
                                name:
                                  type: string
                                namespace:
                                  type: string
                              required:
                              - name
                              - namespace
                              type: object
                          required:
                          - authMethod
                          - region
                          type: object
                        numberOfMessages:
                          default: 10
                          description: Messages in one call, 1 to 10.
                          format: int32
                          type: integer
                        queueURL:
                          type: string
                        visibilityTimeout:
                          default: 30
                          description: Seconds before a message that failed is tried again, 0 to 43200.
                          format: int32
                          type: integer
                        waitTimeSeconds:
                          default: 20
                          description: The length of a poll, 0 to 20.
                          format: int32
                          type: integer
                      required:
                      - auth
                      - queueURL
                      type: object
                    azureEventGrid:
                      description: An HTTP listener for Key Vault's events.
                      nullable: true
                      properties:
                        host:
                          type: string
                        port:
                          default: 8080
                          format: int32
                          type: integer
                        secretRef:
                          description: If set, every request must carry this value in the query parameter `secret`.
                          nullable: true
                          properties:
                            key:
                              type: string
                            name:
                              type: string
                            namespace:
                              type: string
                          required:
                          - key
                          - name
                          - namespace
                          type: object
                        subscriptions:
                          description: Names of event subscriptions. Each is served at the path of its name.
                          items:
                            type: string
                          type: array
                      required:
                      - host
                      - subscriptions
                      type: object
                    googlePubSub:
                      description: A pull subscription with Secret Manager's notifications or audit log.
                      nullable: true
                      properties:
                        auth:
                          description: With neither field, the controller's application default credentials are used.
                          nullable: true
                          properties:
                            secretRef:
                              description: A service account's key file.
                              nullable: true
                              properties:
                                secretAccessKeySecretRef:
                                  description: One key of a Secret.
                                  nullable: true
                                  properties:
                                    key:
                                      type: string
                                    name:
                                      type: string
                                    namespace:
                                      type: string
                                  required:
                                  - key
                                  - name
                                  - namespace
                                  type: object
                              type: object
                            workloadIdentity:
                              nullable: true
                              properties:
                                clusterLocation:
                                  type: string
                                clusterName:
                                  type: string
                                clusterProjectID:
                                  nullable: true
                                  type: string
                                serviceAccountRef:
                                  description: A ServiceAccount for which tokens are requested.
                                  properties:
                                    audiences:
                                      items:
                                        type: string
                                      nullable: true
                                      type: array
                                    name:
                                      type: string
                                    namespace:
                                      type: string
                                  required:
                                  - name
                                  - namespace
                                  type: object
                              required:
                              - clusterLocation
                              - clusterName
                              - serviceAccountRef
                              type: object
                          type: object
                        projectID:
                          type: string
                        subscriptionID:
                          type: string
                      required:
                      - projectID
                      - subscriptionID
                      type: object
                    hashicorpVault:
                      description: A TCP listener for Vault's socket audit device.
                      nullable: true
                      properties:
                        host:
                          type: string
                        port:
                          default: 8000
                          format: int32
                          type: integer
                      required:
                      - host
                      type: object
                    kubernetesConfigMap:
                      description: A watch on the data of a cluster's Secrets or ConfigMaps.
                      nullable: true
                      properties:
                        auth:
                          description: How to reach another cluster. Without it, the controller's own is watched.
                          nullable: true
                          properties:
                            caBundle:
                              description: PEM, or PEM in base64.
                              nullable: true
                              type: string
                            kubeConfigRef:
                              nullable: true
                              properties:
                                secretRef:
                                  description: One key of a Secret.
                                  properties:
                                    key:
                                      type: string
                                    name:
                                      type: string
                                    namespace:
                                      type: string
                                  required:
                                  - key
                                  - name
                                  - namespace
                                  type: object
                              required:
                              - secretRef
                              type: object
                            serviceAccountRef:
                              description: A ServiceAccount for which tokens are requested.
                              nullable: true
                              properties:
                                audiences:
                                  items:
                                    type: string
                                  nullable: true
                                  type: array
                                name:
                                  type: string
                                namespace:
                                  type: string
                              required:
                              - name
                              - namespace
                              type: object
                            tokenRef:
                              nullable: true
                              properties:
                                secretRef:
                                  description: One key of a Secret.
                                  properties:
                                    key:
                                      type: string
                                    name:
                                      type: string
                                    namespace:
                                      type: string
                                  required:
                                  - key
                                  - name
                                  - namespace
                                  type: object
                              required:
                              - secretRef
                              type: object
                          type: object
                        labelSelector:
                          description: >-
                            A label selector is a label query over a set of resources. The result of
                            matchLabels and matchExpressions are ANDed. An empty label selector matches all
                            objects. A null label selector matches no objects.
                          nullable: true
                          properties:
                            matchExpressions:
                              description: >-
                                matchExpressions is a list of label selector requirements. The requirements are
                                ANDed.
                              items:
                                description: >-
                                  A label selector requirement is a selector that contains values, a key, and an
                                  operator that relates the key and values.
                                properties:
                                  key:
                                    description: key is the label key that the selector applies to.
                                    type: string
                                  operator:
                                    description: >-
                                      operator represents a key's relationship to a set of values. Valid operators
                                      are In, NotIn, Exists and DoesNotExist.
                                    type: string
                                  values:
                                    description: >-
                                      values is an array of string values. If the operator is In or NotIn, the values
                                      array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                      array must be empty. This array is replaced during a strategic merge patch.
                                    items:
                                      type: string
                                    type: array
                                required:
                                - key
                                - operator
                                type: object
                              type: array
                            matchLabels:
                              additionalProperties:
                                type: string
                              description: >-
                                matchLabels is a map of {key,value} pairs. A single {key,value} in the
                                matchLabels map is equivalent to an element of matchExpressions, whose key field is
                                "key", the operator is "In", and the values array contains only "value". The
                                requirements are ANDed.
                              type: object
                          type: object
                        serverURL:
                          description: Used with `auth.tokenRef` and `auth.serviceAccountRef` only.
                          type: string
                      required:
                      - serverURL
                      type: object
                    kubernetesSecret:
                      description: A watch on the data of a cluster's Secrets or ConfigMaps.
                      nullable: true
                      properties:
                        auth:
                          description: How to reach another cluster. Without it, the controller's own is watched.
                          nullable: true
                          properties:
                            caBundle:
                              description: PEM, or PEM in base64.
                              nullable: true
                              type: string
                            kubeConfigRef:
                              nullable: true
                              properties:
                                secretRef:
                                  description: One key of a Secret.
                                  properties:
                                    key:
                                      type: string
                                    name:
                                      type: string
                                    namespace:
                                      type: string
                                  required:
                                  - key
                                  - name
                                  - namespace
                                  type: object
                              required:
                              - secretRef
                              type: object
                            serviceAccountRef:
                              description: A ServiceAccount for which tokens are requested.
                              nullable: true
                              properties:
                                audiences:
                                  items:
                                    type: string
                                  nullable: true
                                  type: array
                                name:
                                  type: string
                                namespace:
                                  type: string
                              required:
                              - name
                              - namespace
                              type: object
                            tokenRef:
                              nullable: true
                              properties:
                                secretRef:
                                  description: One key of a Secret.
                                  properties:
                                    key:
                                      type: string
                                    name:
                                      type: string
                                    namespace:
                                      type: string
                                  required:
                                  - key
                                  - name
                                  - namespace
                                  type: object
                              required:
                              - secretRef
                              type: object
                          type: object
                        labelSelector:
                          description: >-
                            A label selector is a label query over a set of resources. The result of
                            matchLabels and matchExpressions are ANDed. An empty label selector matches all
                            objects. A null label selector matches no objects.
                          nullable: true
                          properties:
                            matchExpressions:
                              description: >-
                                matchExpressions is a list of label selector requirements. The requirements are
                                ANDed.
                              items:
                                description: >-
                                  A label selector requirement is a selector that contains values, a key, and an
                                  operator that relates the key and values.
                                properties:
                                  key:
                                    description: key is the label key that the selector applies to.
                                    type: string
                                  operator:
                                    description: >-
                                      operator represents a key's relationship to a set of values. Valid operators
                                      are In, NotIn, Exists and DoesNotExist.
                                    type: string
                                  values:
                                    description: >-
                                      values is an array of string values. If the operator is In or NotIn, the values
                                      array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                      array must be empty. This array is replaced during a strategic merge patch.
                                    items:
                                      type: string
                                    type: array
                                required:
                                - key
                                - operator
                                type: object
                              type: array
                            matchLabels:
                              additionalProperties:
                                type: string
                              description: >-
                                matchLabels is a map of {key,value} pairs. A single {key,value} in the
                                matchLabels map is equivalent to an element of matchExpressions, whose key field is
                                "key", the operator is "In", and the values array contains only "value". The
                                requirements are ANDed.
                              type: object
                          type: object
                        serverURL:
                          description: Used with `auth.tokenRef` and `auth.serviceAccountRef` only.
                          type: string
                      required:
                      - serverURL
                      type: object
                    mock:
                      description: One fixed event, to try a Config without a vault.
                      nullable: true
                      properties:
                        emitInterval:
                          description: Milliseconds before the event.
                          format: int32
                          type: integer
                      required:
                      - emitInterval
                      type: object
                    tcpSocket:
                      description: A TCP listener for one JSON value on each line.
                      nullable: true
                      properties:
                        host:
                          type: string
                        identifierPathOnPayload:
                          description: >-
                            Steps separated by dots; `#` is every element of a list. Default
                            `0.data.ObjectName`.
                          nullable: true
                          type: string
                        port:
                          default: 8000
                          format: int32
                          type: integer
                      required:
                      - host
                      type: object
                    type:
                      enum:
                      - AwsSqs
                      - AzureEventGrid
                      - GooglePubSub
                      - HashicorpVault
                      - Webhook
                      - TCPSocket
                      - KubernetesSecret
                      - KubernetesConfigMap
                      - Mock
                      type: string
                    webhook:
                      description: An HTTP listener for JSON.
                      nullable: true
                      properties:
                        address:
                          description: "`[host]:port`, default `:8090`."
                          nullable: true
                          type: string
                        identifierPathOnPayload:
                          description: >-
                            Steps separated by dots; `#` is every element of a list. Default
                            `0.data.ObjectName`.
                          nullable: true
                          type: string
                        path:
                          description: Default `/webhook`.
                          nullable: true
                          type: string
                        retryPolicy:
                          description: Retry a failed patch, and answer 202 in place of 503.
                          nullable: true
                          properties:
                            algorithm:
                              description: "`linear` waits one second each time. Anything else doubles the wait."
                              nullable: true
                              type: string
                            maxRetries:
                              description: More than 10 counts as 10.
                              format: int64
                              nullable: true
                              type: integer
                          type: object
                        webhookAuth:
                          description: With both fields, either one passes. With neither, the webhook is open.
                          nullable: true
                          properties:
                            basicAuth:
                              nullable: true
                              properties:
                                passwordSecretRef:
                                  description: One key of a Secret.
                                  properties:
                                    key:
                                      type: string
                                    name:
                                      type: string
                                    namespace:
                                      type: string
                                  required:
                                  - key
                                  - name
                                  - namespace
                                  type: object
                                usernameSecretRef:
                                  description: One key of a Secret.
                                  properties:
                                    key:
                                      type: string
                                    name:
                                      type: string
                                    namespace:
                                      type: string
                                  required:
                                  - key
                                  - name
                                  - namespace
                                  type: object
                              required:
                              - passwordSecretRef
                              - usernameSecretRef
                              type: object
                            bearerToken:
                              nullable: true
                              properties:
                                bearerTokenSecretRef:
                                  description: One key of a Secret.
                                  properties:
                                    key:
                                      type: string
                                    name:
                                      type: string
                                    namespace:
                                      type: string
                                  required:
                                  - key
                                  - name
                                  - namespace
                                  type: object
                              required:
                              - bearerTokenSecretRef
                              type: object
                          type: object
                      type: object
                  required:
                  - type
                  type: object
                type: array
            required:
            - destinationsToWatch
            - notificationSources
            type: object
          status:
            nullable: true
            properties:
              conditions:
                default: []
                description: "`Ready`, one `Source<index>` for each source, `Delivered`, and `Warning` while there is one."
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
            type: object
        title: Config
        type: object
    served: true
    storage: true
    subresources:
      status: {}

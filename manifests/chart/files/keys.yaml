# The keys of values.schema.json, which templates cannot read. The notes name any value that is not here.
# `global` is shared with other charts, so it is not looked into.
{
  global, enabled, nameOverride, fullnameOverride, namespace,
  kubernetes: {host},
  image: {repository, name, digest, tag, pullPolicy},
  reloader: {
    watchGlobally, ignoreSecrets, ignoreConfigMaps, watchHelmSecrets, enableCSIIntegration, ignoreJobs,
    ignoreCronJobs, runSuspendedCronJobs, isArgoRollouts, isOpenshift, autoReloadAll, reloadOnCreate,
    reloadOnDelete, dryRun, enableMetricsByNamespace, enableHA, readOnlyRootFileSystem, syncAfterRestart,
    enablePProf, namespaces, ignoreNamespaces, namespaceSelector, resourceLabelSelector, ignoredWorkloadTypes,
    debounce, rolloutTimeout, defaultPausePeriod, flapThreshold, maxConcurrentRollouts, webhookUrl, defaultWindow,
    pprofAddr, reloadStrategy, onRevert, defaultKeys, defaultRolloutStrategy, logLevel, logFormat, metricsPort,
    extraArgs, workloadKinds, matchLabels, alertOn, canary, soak, changeScope,
    legacy: {rbac},
    history: {enabled},
    custom_annotations: {
      auto, configmap, configmap_auto, configmap_exclude, hold, ignore, keys, match, pausePeriod, pauseTime,
      rolloutStrategy, search, secret, secret_auto, secret_exclude, secretproviderclass, secretproviderclass_auto,
      secretproviderclass_exclude, window, canary, soak, wave, holdAll, holdReason, now, skip, autoReloadAll,
      namespacePausePeriod, namespaceRolloutStrategy, history, rollback,
    },
    leaderElection: {id, namespace, leaseDuration, renewDeadline, retryPeriod},
    deployment: {
      replicas, revisionHistoryLimit, labels, annotations, strategy, resources, affinity, nodeSelector, dnsConfig,
      tolerations, topologySpreadConstraints, volumes, volumeMounts, priorityClassName, runtimeClassName,
      schedulerName, hostUsers, automountServiceAccountToken, gomaxprocsOverride, gomemlimitOverride,
      imagePullSecrets, securityContext, containerSecurityContext,
      pod: {annotations},
      env: {open, secret, field, existing},
      livenessProbe: {initialDelaySeconds, periodSeconds, timeoutSeconds, successThreshold, failureThreshold},
      readinessProbe: {initialDelaySeconds, periodSeconds, timeoutSeconds, successThreshold, failureThreshold},
    },
    serviceAccount: {create, name, labels, annotations, automountServiceAccountToken},
    rbac: {enabled, labels, annotations, evictPods, shareStatus, extraRules},
    service: {port, labels, annotations, ipFamilyPolicy, ipFamilies},
    podDisruptionBudget: {enabled, minAvailable, maxUnavailable},
    netpol: {enabled, from, to, extraEgress},
    verticalPodAutoscaler: {
      enabled, recommenders, controlledResources, controlledValues, minAllowed, maxAllowed, updatePolicy,
    },
    podMonitor: {
      enabled, namespace, labels, annotations, interval, timeout, scheme, tlsConfig, honorLabels, relabelings,
      metricRelabelings, bearerTokenSecret, podTargetLabels,
    },
    serviceMonitor: {
      enabled, namespace, labels, annotations, interval, timeout, scheme, tlsConfig, honorLabels, relabelings,
      metricRelabelings, bearerTokenFile, targetLabels,
    },
    prometheusRule: {enabled, namespace, labels, annotations},
    grafanaDashboard: {enabled, namespace, labels, annotations},
    notifications: {
      enabled, installCRD, allowDestructive, removeUpstreamFinalizer, credentialNamespaces, writesPerMinute,
      serviceAccounts, ports,
      service: {type, labels, annotations},
      netpol: {enabled, from},
    },
  },
}

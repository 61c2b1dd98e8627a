/** A name that ends with a slash stands for every label or annotation with that prefix. */
export const isAmong = (names: string[], name: string): boolean =>
  names.some((each) => (each.endsWith('/') ? name.startsWith(each) : name === each));

/** A GitOps tool would take an object with these labels or annotations for its own, and prune it. */
export const TRACKING = [
  'meta.helm.sh/',
  'argocd.argoproj.io/instance',
  'argocd.argoproj.io/tracking-id',
  'argocd.argoproj.io/installation-id',
  'kustomize.toolkit.fluxcd.io/',
  'helm.toolkit.fluxcd.io/',
  'applyset.kubernetes.io/',
  'app.kubernetes.io/instance',
];

/** These tell a GitOps tool when and how to apply an object, so they belong on whatever it applies. */
export const STEERING = [
  ...['sync-wave', 'sync-options', 'compare-options', 'hook', 'hook-delete-policy'].map(
    (name) => `argocd.argoproj.io/${name}`,
  ),
  ...['prune', 'reconcile', 'ssa', 'force', 'substitute'].map((name) => `kustomize.toolkit.fluxcd.io/${name}`),
  ...['hook', 'hook-weight', 'hook-delete-policy', 'resource-policy'].map((name) => `helm.sh/${name}`),
  'helm.toolkit.fluxcd.io/driftDetection',
  'config.kubernetes.io/depends-on',
];

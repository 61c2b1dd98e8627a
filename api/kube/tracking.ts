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

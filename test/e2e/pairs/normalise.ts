// Takes out of a request and its answer whatever differs between two runs, two machines or the two engines.

/** What the API server or an engine keeps for itself, and the annotation whose only job is to cause a request. */
const DROPPED = new Set([
  'managedFields',
  'resourceVersion',
  'creationTimestamp',
  'hsm.j5t.io/wake',
  'metacontroller.k8s.io/last-applied-configuration',
  'deprecated.daemonset.template.generation',
  'deployment.kubernetes.io/revision',
]);

/** Fields that must be there, whatever they hold: they are opaque, random, or say which program this machine has. */
const MASKED = new Set([
  'observedSource',
  'observedState',
  'primaryToken',
  'followedPool',
  'scope',
  'podName',
  'tokenId',
  'lastNodes',
  'bytes',
  'objects',
  'firmware',
  'rewritten',
  'hsm.j5t.io/applied',
  'hsm.j5t.io/restart',
  'clusterIP',
  'clusterIPs',
  'libraryPath',
]);

const PATTERNS = [
  [/-----BEGIN [^]*-----END [A-Z ]+-----\n?/g, '<pem>'],
  [/[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}/g, '<uuid>'],
  [/\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?Z/g, '<time>'],
  [/\b127(\.\d+){3}(:\d+)?/g, '<address>'],
  [/^([0-9A-F]{2}:){31}[0-9A-F]{2}$/g, '<fingerprint>'],
  // A revision starts with the id of its pool or server, and Vault's also has the secret's time of creation.
  [/^[\w-]{11,12}(?=:\d+:\d+:)/g, '<source>'],
  [/:\d{13}:/g, ':<time>:'],
  [/\bage1[a-z0-9]{20,}/g, '<recipient>'],
];

/** The embedded engine sends these as empty where Metacontroller leaves them out. */
const OPTIONAL = new Set(['annotations', 'labels', 'namespace', 'ownerReferences']);

/** `names` gives this run's own words, such as a token's serial number, by the name that stands for each. */
export function normalise(value, names) {
  if (typeof value === 'string') {
    const named = Object.entries(names).reduce((text, [name, word]) => text.replaceAll(word, `<${name}>`), value);
    return PATTERNS.reduce((text, [pattern, name]) => text.replace(pattern, name), named);
  }
  if (Array.isArray(value)) return value.map((item) => normalise(item, names));
  if (!(value instanceof Object)) return value;
  // A target's digest covers its revision, which has a random part.
  const isMasked = (name) => MASKED.has(name) || (name === 'hsm.j5t.io/digest' && 'hsm.j5t.io/revision' in value);
  const fields = Object.entries(value)
    .filter(([name]) => !DROPPED.has(name))
    .map(([name, field]) => [normalise(name, names), isMasked(name) ? '<any>' : normalise(field, names)])
    .filter(([name, field]) => field !== undefined && !(OPTIONAL.has(name) && Object.keys(field).length === 0));
  return Object.fromEntries(fields);
}

/** The story's own values end in "-value". Apart from OpenBao's configuration, any other holds a random key. */
function readable(data) {
  const textOf = (key, text) => (text.endsWith('-value') || key === 'server.hcl' ? text : '<random>');
  return Object.fromEntries(Object.entries(data).map(([key, value]) => [key, textOf(key, atob(value))]));
}

/** An object that the hooks wrote or read, without the status that Kubernetes gives it. */
export function written({ status: _status, ...object }) {
  const { generation: _generation, uid: _uid, ...metadata } = object.metadata;
  return { ...object, metadata, ...(object.kind === 'Secret' && object.data && { data: readable(object.data) }) };
}

function flat(byKind, shape) {
  const objects = Object.values(byKind ?? {}).flatMap((byName) => Object.values(byName));
  const entries = objects.map((object) => [`${object.kind} ${object.metadata.name}`, shape(object)]);
  return entries.length > 0 ? Object.fromEntries(entries) : undefined;
}

export function requestOf({ parent, object, children, related }) {
  const own = parent ?? object;
  return {
    object: ['Secret', 'Deployment'].includes(own.kind) ? written(own) : own,
    children: flat(children, written),
    related: flat(related, ({ apiVersion }) => apiVersion),
  };
}

/** `Retry-After` has jitter, so it only tells a parent that polls from one that waits for an event. */
export function answerOf({ status, headers, body }) {
  if (status !== 429) return { status, body: status === 200 ? JSON.parse(body) : body };
  return { status, retryAfter: Number(headers['retry-after']) > 3600 ? 'hours' : 'soon' };
}

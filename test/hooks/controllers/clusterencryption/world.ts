// Worlds for table tests. A rule is written as its providers, the writer first: "3,2,id", "id,3,z4", "k2,1,id".
import { parse } from 'yaml';
import { hashOf, parseFile, renderFile } from '../../../../api/wire/encryption-file.ts';
import { desiredStateOf } from '../../../../hooks/controllers/clusterencryption/world.ts';
import { NOW } from '../../objects.ts';

export const DIR = '/var/lib/hsm-secrets/encryption';
export const materialOf = (id) => btoa(`${id}`.padStart(32, 'k'));
export const ago = (seconds) => new Date(NOW.getTime() - seconds * 1000);

/** "3" is an aescbc key, "k3" a kms key, and "z3" turns encryption off. */
export function key(name, more) {
  const [, letter, digits] = /^([kz]?)(\d+)$/.exec(name);
  const [id, mode] = [Number(digits), { k: 'kms', z: 'identity' }[letter] ?? 'aescbc'];
  const about = { internalReason: 'a-reason', externalReason: '', recipients: mode === 'kms' ? ['age1pool'] : [] };
  return {
    id,
    mode,
    material: mode === 'identity' ? '' : materialOf(id),
    createdAt: ago(3600).toISOString(),
    ...about,
    ...more,
  };
}

function providerOf(word, resource) {
  if (word === 'id') return { identity: {} };
  if (!/^[kz]?\d+$/.test(word)) return { aescbc: { keys: [{ name: word, secret: materialOf(word) }] } };
  const { id, mode, material } = key(word);
  if (mode === 'identity') return { aesgcm: { keys: [{ name: `${id}`, secret: 'AAAAAAAAAAAAAAAAAAAAAA==' }] } };
  if (mode === 'aescbc') return { aescbc: { keys: [{ name: `${id}`, secret: material }] } };
  const endpoint = `unix://${DIR}/run/kms-${id}.sock`;
  return { kms: { apiVersion: 'v2', name: `${id}_${resource}`, endpoint, timeout: '10s' } };
}

const byResource = (rules) => (typeof rules === 'string' ? { secrets: rules } : rules);

export const documentOf = (resources) =>
  Buffer.from(JSON.stringify({ apiVersion: 'apiserver.config.k8s.io/v1', kind: 'EncryptionConfiguration', resources }));

export function handWritten(rules) {
  const resources = Object.entries(byResource(rules)).map(([name, words]) => ({
    resources: [name],
    providers: words.split(',').map((word) => providerOf(word, name)),
  }));
  return parseFile(documentOf(resources), 'a file');
}

/** A file as the hooks write it. Every rule is in the epoch "now". */
export function ours(rules, { leaving = [], ...lineage } = {}) {
  const all = [...handWritten(rules).rules].map(([name, rule]) => [
    name,
    { ...rule, epoch: 'now', leaving: leaving.includes(name) },
  ]);
  return renderFile(new Map(all), { revision: 7, parents: [], migrated: [], ...lineage });
}

/** A file in that notation, read from its bytes. */
export function shown({ bytes }) {
  const wordOf = ({ identity, aescbc, aesgcm, kms }) =>
    identity ? 'id' : (aescbc?.keys[0].name ?? (kms ? `k${kms.name.split('_')[0]}` : `z${aesgcm.keys[0].name}`));
  const entries = parse(`${bytes}`).resources.map(({ resources, providers }) => [
    resources[0],
    providers.map(wordOf).join(),
  ]);
  return entries.length === 1 && entries[0][0] === 'secrets' ? entries[0][1] : Object.fromEntries(entries);
}

export const reportOf = (node, file, { open = [], ...server } = {}) => ({
  file: file?.bytes.toString('base64'),
  keys: open.map((id) => ({ id, sealed: materialOf(id), open: true })),
  server: {
    provable: true,
    encrypts: false,
    reloadFailed: false,
    id: file && hashOf(node),
    hash: file?.hash,
    ...server,
  },
});

/** Two servers that both run `file`, unless `a` or `b` gives another report. `migrated` has a key's id by resource. */
export function worldOf({ file, keys = '', spec, migrated = {}, open, recipients = ['age1pool'], ...more }) {
  const { a = reportOf('a', file, { open }), b = reportOf('b', file, { open }), age = 60, mark, ...rest } = more;
  const marks = Object.entries(typeof migrated === 'number' ? { secrets: migrated } : migrated).map(([name, id]) => [
    name,
    { epoch: 'now', nodes: ['a', 'b'], rewritten: 9, key: id, at: ago(age).toISOString(), served: true, ...mark },
  ]);
  return {
    desired: desiredStateOf({ type: 'aescbc', ...spec }, recipients),
    nodes: ['a', 'b'],
    leases: ['a', 'b'].map((name) => ({ name, host: name, renewedAt: NOW })),
    state: {
      reports: new Map(Object.entries({ a, b }).filter(([, report]) => report)),
      migrated: new Map(marks),
      migrating: new Map(),
    },
    keys:
      typeof keys === 'string'
        ? keys
            .split(',')
            .filter(Boolean)
            .map((name) => key(name))
        : keys,
    invalidKeys: [],
    published: file?.lineage && file,
    now: NOW,
    ...rest,
  };
}

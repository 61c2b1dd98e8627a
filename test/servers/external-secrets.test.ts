// The real External Secrets Operator delivers other people's manifests, with made-up values. Then we take over.
import { hash } from 'node:crypto';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { parseAllDocuments, stringify } from 'yaml';
import { HSM_SECRETS, NAMESPACES, SECRETS } from '../../api/kube/resource.ts';
import { pathFor } from '../../cli/convert/conversion.ts';
import { freeAddress } from '../../dev/ports.ts';
import { execute } from '../command.ts';
import { manifest } from '../e2e/cluster.ts';
import { onStack } from '../e2e/stack.ts';
import { eventually } from '../suite.ts';
import { startPeer } from './peer.ts';

const { ESO_BIN, ESO_CRDS, CONVERT_FOLDERS = '' } = process.env;
const { test, stack, run } = onStack('beside External Secrets');
const EXTERNAL = { apiVersion: 'external-secrets.io/v1', kind: 'ExternalSecret', plural: 'externalsecrets' };
const STORES = { ...EXTERNAL, kind: 'ClusterSecretStore' };
const TYPED_KEYS = { 'kubernetes.io/tls': ['tls.crt', 'tls.key'] };
let stop;

/** Each gets a name of its own in one namespace, and Flux's variables are filled in. */
function externalSecretsIn(folder, namespace) {
  const files = readdirSync(folder, { recursive: true }).filter((file) => /\.ya?ml$/.test(file));
  const texts = files
    .toSorted()
    .map((file) => readFileSync(join(folder, file), 'utf8').replaceAll(/\$\{(\w+)[^}]*\}/g, '$1'));
  const all = texts
    .filter((text) => text.includes('ExternalSecret'))
    .flatMap((text) => parseAllDocuments(text).map((each) => each.toJS()));
  return all
    .filter((each) => each?.kind === EXTERNAL.kind)
    .map(({ spec }, at) => {
      const secretStoreRef = { kind: STORES.kind, name: namespace };
      return manifest(EXTERNAL, `${namespace}/n${at}`, {
        spec: { ...spec, secretStoreRef, target: { ...spec.target, name: undefined } },
      });
    });
}

/** By the store's key, a value for each property that a manifest names. All are base64, since some are decoded. */
function madeUpFor(externals) {
  const items = {};
  const add = (key, property) => ((items[key] ??= {})[property] = btoa(hash('sha1', `${key} ${property}`)));
  for (const { spec } of externals) {
    const { data = {}, type } = spec.target.template ?? {};
    const fields = [...JSON.stringify(data).matchAll(/\{\{.*?\}\}/g)].flatMap(
      ([action]) => action.match(/(?<= \.|\{\.)\w+/g) ?? [],
    );
    const extracts = (spec.dataFrom ?? []).filter(({ extract }) => extract);
    const prefixOf = ({ rewrite = [] }) =>
      rewrite.map(({ regexp }) => /^(\w+)\$1$/.exec(regexp.target)?.[1] ?? '').join('');
    for (const { extract } of extracts) for (const key of TYPED_KEYS[type] ?? ['other']) add(extract.key, key);
    for (const field of fields) {
      const [source] = extracts
        .filter((each) => field.startsWith(prefixOf(each)))
        .toSorted((a, b) => prefixOf(b).length - prefixOf(a).length);
      if (source) add(source.extract.key, field.slice(prefixOf(source).length));
    }
    for (const { remoteRef } of spec.data ?? []) add(remoteRef.key, remoteRef.property ?? 'value');
  }
  return items;
}

const convert = (flags, input) =>
  execute('kubectl', ['hsm', 'convert', '-f', '-', ...flags.split(' ')], { env: stack.env, input });
const secretsIn = async (namespace) =>
  (await stack.list(SECRETS, namespace)).map(({ metadata: { name, uid }, type, data }) => ({ name, uid, type, data }));

test.before(async () => {
  await stack.kubectl(`apply --server-side -f ${ESO_CRDS}`);
  await stack.kubectl('wait crd --all --for=condition=Established');
  stop = startPeer(stack, 'eso', ESO_BIN, { 'metrics-addr': await freeAddress(), 'live-addr': await freeAddress() });
});
test.after(() => stop());

for (const [at, folder] of CONVERT_FOLDERS.split(',').entries())
  test(`${folder}: each ExternalSecret gives the same Secret, or is refused by name`, async () => {
    const namespace = `repository-${at}`;
    const externals = externalSecretsIn(folder, namespace);
    const items = madeUpFor(externals);
    const data = Object.entries(items).map(([key, item]) => ({
      key,
      value: Object.keys(item).join() === 'value' ? item.value : JSON.stringify(item),
    }));
    await stack.apply(
      manifest(NAMESPACES, `/${namespace}`),
      manifest(STORES, `/${namespace}`, { spec: { provider: { fake: { data } } } }),
    );
    await eventually(() => stack.kubectl(`wait clustersecretstore/${namespace} --for=condition=Ready`));
    await stack.apply(...externals);
    await eventually(async () => (await stack.list(EXTERNAL, namespace)).every(({ status }) => status?.conditions));
    const before = await secretsIn(namespace);
    const input = externals.map((each) => stringify(each)).join('---\n');

    const recovered = await convert(`--path-prefix ${namespace} --dry-run`, input);
    for (const [key, item] of Object.entries(items)) {
      const values = Object.entries(item).map(([property, value]) => [property.replaceAll(/[^\w.-]/g, '_'), value]);
      await stack.store(pathFor({ prefix: namespace }, key), Object.fromEntries(values));
    }
    const { output, errors } = await convert(`--path-prefix ${namespace} --values`, input);
    assert.not.match(errors, /^(stored|differs) /m);
    const refused = new Set(errors.match(/(?<=ExternalSecret )n\d+(?= is not converted)/g));
    // As Flux does it: the new objects are applied, and the old ones pruned at once.
    await stack.kubectl('apply -f -', output);
    await stack.kubectl(`-n ${namespace} delete externalsecrets --all`);
    const converted = await stack.list(HSM_SECRETS, namespace);
    for (const { metadata, spec } of converted)
      await stack.reaches(`${namespace}/${metadata.name}`, spec.target?.policy === 'Once' ? 'HandedOver' : 'InSync');
    assert.equal(await secretsIn(namespace), before);

    const counts = `${converted.length} of ${externals.length} are the same, and ${refused.size} refused`;
    console.error(
      `    ${counts}; the live Secrets alone give the values of ${recovered.output.match(/^same /gm).length}`,
    );
    assert.equal([before.length, converted.length + refused.size], [converted.length, externals.length]);
    assert.ok(converted.length >= 0.98 * externals.length, counts);
  });

run(
  ESO_BIN && ESO_CRDS && CONVERT_FOLDERS
    ? undefined
    : 'it needs ESO_BIN with the fake provider, ESO_CRDS and CONVERT_FOLDERS',
);

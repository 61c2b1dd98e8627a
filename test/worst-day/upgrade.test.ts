// A cluster of the last release, with etcd encrypted, gets this release's hooks, and then its agents one node at a time.
import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import * as assert from 'uvu/assert';
import { DEPLOYMENTS, HSM_DEVICES, SECRETS } from '../../api/kube/resource.ts';
import { ENCRYPTION_AGENT } from '../../api/wire/encryption.ts';
import { pluginName } from '../../dev/processes.ts';
import { manifest } from '../e2e/cluster.ts';
import { eventually, scratch } from '../suite.ts';
import { drills } from './drill.ts';
import { valueOf } from './site.ts';

const { RELEASE_BUILD } = process.env;
const NODES = ['node-1', 'node-2', 'node-3'];
const { drill, site, run } = drills('a drill of an upgrade', { nodes: 3, tokens: 3, build: RELEASE_BUILD });
const agentOn = (node) => `hsm-secrets.dev-discovery.${node}`;

const isOlder = (name) =>
  readFileSync(`/proc/${site.processes.pidOf(name)}/cmdline`, 'utf8').includes(resolve(RELEASE_BUILD, 'dist'));

const OLDER_NODES = scratch();
const formats = async () => (await site.tokens()).map(({ recordFormat }) => recordFormat);

/** A cold start of this release's hooks, with the last release's agent and KMS plugin on these nodes. */
async function restartWith(olderNodes) {
  await site.powerOff();
  for (const node of NODES) rmSync(join(OLDER_NODES, node), { force: true });
  for (const node of olderNodes) writeFileSync(join(OLDER_NODES, node), '');
  const NODE_OPTIONS = `--require ${JSON.stringify(join(import.meta.dirname, 'older.cjs'))}`;
  Object.assign(process.env, { OLDER_NODES, NODE_OPTIONS });
  await site.powerOn().finally(() => delete process.env.NODE_OPTIONS);
  // The hooks may replace the Pods.
  await site.reaches('hsm-secrets/dev', 'Serving', HSM_DEVICES);
  await site.kubectl('-n hsm-secrets rollout status daemonset/dev-discovery --timeout=120s');
  await site.settled();
}

async function startWorkload() {
  const labels = { app: 'shop' };
  const containers = [{ name: 'shop', image: 'localhost/shop', envFrom: [{ secretRef: { name: 'binary' } }] }];
  const template = { metadata: { labels }, spec: { containers } };
  const spec = { replicas: 0, selector: { matchLabels: labels }, template };
  const annotations = { 'hsm.j5t.io/auto-reload': 'true' };
  await site.apply(manifest(DEPLOYMENTS, 'default/shop', { spec }, { annotations }));
  await eventually(async () => (await site.kubectl('get deployment shop -o yaml')).includes('reload-baseline'));
}

/** Writes, deletes and reads with each member away in turn, so that every pair of agents has to be the majority. */
async function useThePool(label) {
  for (const [at, node] of NODES.entries()) {
    const [serial] = site.pluggedInto(at + 1);
    await site.unplug(serial);
    await site.write('default/db', valueOf(`${label} without ${node}`));
    await site.write(`brief/${node}`, valueOf(label));
    await site.hsm(`delete brief/${node} --force`);
    site.expect(`brief/${node}`);
    await site.secretsHold();
    site.plug(serial, at + 1);
    await site.healthy();
  }
}

drill(
  ['upgrade or uninstall'],
  async (page) => {
    await site.encrypt();
    await startWorkload();
    const untouched = async () =>
      Promise.all(
        ['binary', 'sealed'].map(async (name) => {
          const { metadata, data } = await site.get(SECRETS, `default/${name}`);
          return [metadata.uid, data];
        }),
      );
    const before = await untouched();

    page.says("The operator's replicas are replaced one at a time, then the agents, one node at a time");
    await restartWith(NODES);

    for (const [at, node] of NODES.entries()) {
      const expected = NODES.map((_, each) => each >= at);
      await eventually.passes(() => assert.equal(NODES.map(agentOn).map(isOlder), expected));
      await useThePool(`with ${at} new agents`);
      assert.match((await site.poolShows('Encrypted', 'UpgradePending')).message, `the agent on node ${node}`);
      rmSync(join(OLDER_NODES, node));
      site.kill(agentOn(node))();
      await eventually(() => !isOlder(agentOn(node)));
      await site.healthy();
    }

    // The older plugin is the last to hold the pool back, and still starts cold.
    const plugin = pluginName('node-1');
    assert.ok(isOlder(plugin));
    await site.encryption.settles('EncryptionCompleted', { hurry: true });
    const waitsOnlyForPlugin = async () =>
      assert.match((await site.poolShows('Encrypted', 'UpgradePending')).message, /2: the KMS plugin on node node-1$/);
    await eventually.passes(waitsOnlyForPlugin);
    await restartWith(['node-1']);
    assert.ok(isOlder(plugin));
    rmSync(join(OLDER_NODES, 'node-1'));
    // The encryption agent, which passes the plugin's report on, has the operator's image too.
    for (const name of [agentOn('node-1'), `hsm-secrets.${ENCRYPTION_AGENT}.node-1`]) site.kill(name)();
    await eventually.passes(waitsOnlyForPlugin, site.patienceMs);
    await site.healthy();
    assert.equal(await formats(), [1, 1, 1]);
    site.kill(plugin)();
    await site.poolShows('Encrypted', 'AsExpected');
    assert.equal(await formats(), [2, 2, 2]);
    await site.write('default/db', valueOf('encrypted'));

    // An older agent refuses a converted token, and leaves it as it is.
    const [serial] = site.pluggedInto(3);
    writeFileSync(join(OLDER_NODES, 'node-3'), '');
    site.kill(agentOn('node-3'))();
    await eventually(
      async () => (await site.tokens()).some(({ message }) => message?.includes('newer')),
      site.patienceMs,
    );
    await site.write('default/db', valueOf(`without ${serial}`));
    rmSync(join(OLDER_NODES, 'node-3'));
    site.kill(agentOn('node-3'))();
    await site.healthy();

    // The way back, to older agents and an older plugin on every node, and forward again.
    await site.configure({ recordFormat: 1 });
    await site.poolShows('Encrypted', 'Format1');
    await restartWith(NODES);
    assert.ok([plugin, ...NODES.map(agentOn)].every(isOlder));
    await site.write('default/db', valueOf('after going back'));
    await site.configure({ recordFormat: null });
    await restartWith([]);
    await site.poolShows('Encrypted', 'AsExpected');
    await site.settled();
    assert.equal(await untouched(), before);
    assert.not.ok((await site.get(DEPLOYMENTS, 'default/shop')).spec.template.metadata.annotations);
  },
  'from the last release',
);

run(RELEASE_BUILD ? undefined : 'it needs RELEASE_BUILD, a built checkout of the last release');

// A model of a control-plane node. Its API server reads a file as the real one does, without the product's parser.
import { parse } from 'yaml';
import { hashOf } from '../../../../../api/wire/encryption-file.ts';

export const PLAINTEXT = 'plaintext';

const documents = new Map();

export class Crash extends Error {}

export class Node {
  /** `config`, `restore`, and each envelope by its id. */
  files = new Map();
  /** The file that its API server runs, or nothing while that is stopped. */
  loaded = undefined;
  pluginRuns = true;
  away = false;
  /** How many writes the agent gets through before it is killed. */
  writesLeft = Infinity;

  constructor(name) {
    this.name = name;
    this.lease = `apiserver-${name}`;
  }

  folder = {
    read: (name) => this.files.get(name),
    write: (name, bytes) => {
      if (this.writesLeft-- <= 0) throw new Crash();
      this.files.set(name, bytes);
    },
    keyIds: () => [...this.files.keys()].filter(Number.isInteger).toSorted((a, b) => a - b),
    removeKey: (id) => this.files.delete(id),
  };

  /** What a file can read of a resource on this node, as texts that name prefix and key. The first one writes. */
  providers(file, resource) {
    const text = file.toString();
    if (documents.size > 2000) documents.clear();
    if (!documents.has(text)) documents.set(text, parse(text));
    const entry = documents.get(text).resources.find(({ resources }) => resources.includes(resource));
    return (entry?.providers ?? [{ identity: {} }]).flatMap((provider) => {
      const [[type, settings]] = Object.entries(provider);
      if (type === 'identity') return [PLAINTEXT];
      if (type !== 'kms') return settings.keys.map(({ name, secret }) => `${type}:${name}:${secret}`);
      const envelope = this.files.get(Number(/kms-(\d+)\.sock$/.exec(settings.endpoint)[1]));
      return [`kms:${settings.name}:${envelope?.toString('base64') ?? `missing on ${this.name}`}`];
    });
  }

  /** A file with a provider that does not answer is not loaded. */
  load() {
    const file = this.files.get('config');
    if (this.pluginRuns || !file.includes('kms:')) this.loaded = file;
  }

  metrics = () => ({
    provable: true,
    encrypts: false,
    reloadFailed: false,
    id: hashOf(this.lease),
    hash: hashOf(this.loaded),
  });
}

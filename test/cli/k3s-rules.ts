// A MODEL of how k3s reads its options, after its pkg/configfilearg, pkg/util/args.go and pkg/cluster/bootstrap.go.
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { parse } from 'yaml';

/** The options about encryption that a server compares with another's when it joins. With disable-etcd, each start is a join. */
const MUST_AGREE = ['secrets-encryption', 'secrets-encryption-provider'];

/** Files are read in the order of their names. A later value replaces an earlier one, unless its key ends in +. */
function optionsIn(root) {
  const main = join(root, 'etc/rancher/k3s/config.yaml');
  const names = existsSync(`${main}.d`) ? readdirSync(`${main}.d`).filter((name) => /\.ya?ml$/.test(name)) : [];
  const options = {};
  for (const file of [main, ...names.toSorted().map((name) => join(`${main}.d`, name))]) {
    for (const [key, value] of Object.entries(parse(readFileSync(file, 'utf8')))) {
      const name = key.replace(/\+$/, '');
      options[name] = name === key ? value : [options[name] ?? [], value].flat();
    }
  }
  return options;
}

/** What the k3s server of the node at `root` gives its API server, and what it must share with the other servers. */
export function k3sServerOf(root) {
  const options = optionsIn(root);
  const own = options['secrets-encryption'] && {
    'encryption-provider-config': join(root, 'var/lib/rancher/k3s/server/cred/encryption-config.json'),
    'encryption-provider-config-automatic-reload': 'true',
  };
  const given = [options['kube-apiserver-arg'] ?? []].flat().map((flag) => flag.split('='));
  return {
    apiServerFlags: { ...own, ...Object.fromEntries(given) },
    mustAgree: MUST_AGREE.map((name) => options[name]),
  };
}

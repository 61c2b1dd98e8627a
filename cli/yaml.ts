import { stringify } from 'yaml';

/** Kubernetes reads YAML 1.1. */
export const yamlOf = (value: unknown): string =>
  stringify(value, { version: '1.1', lineWidth: 0, aliasDuplicateObjects: false });

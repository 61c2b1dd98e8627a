# A tag v1.2.3 publishes the image, the chart and the npm package. docs/install.md lists the settings that it needs.
name: release
on:
  push:
    tags: ['v*']
permissions:
  contents: write
  # npm's trusted publishing, which needs no stored token.
  id-token: write
jobs:
  test:
    runs-on: ubuntu-latest
    strategy:
      matrix: { node: [22, 24, 26] }
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with: { node-version: '${{ matrix.node }}' }
      - uses: mamba-org/setup-micromamba@v2
      - run: .ci/run
  laptops:
    strategy:
      matrix: { os: [macos-latest, windows-latest] }
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with: { node-version: 24 }
      - shell: bash
        run: |
          npm ci --ignore-scripts && npm run build
          npm install --global "./$(npm pack --silent --ignore-scripts)"
          kubectl-hsm render -f config/samples/database-url.yaml --from-literal password=x
  release:
    needs: [test, laptops]
    runs-on: ubuntu-latest
    env:
      REGISTRY: ${{ vars.REGISTRY }}
      IMAGE: ${{ vars.REGISTRY }}/${{ vars.REGISTRY_PATH }}/hsm-secrets
      CHARTS: oci://${{ vars.REGISTRY }}/${{ vars.REGISTRY_PATH }}/charts
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with: { node-version: 24 }
      - name: The tag is the package's version
        run: test "$GITHUB_REF_NAME" = "v$(node -p 'require("./package.json").version')"
      - run: npm ci
      - uses: docker/setup-qemu-action@v3
      - uses: docker/setup-buildx-action@v3
      - uses: docker/login-action@v3
        with:
          registry: ${{ vars.REGISTRY }}
          username: ${{ secrets.REGISTRY_USER }}
          password: ${{ secrets.REGISTRY_PASSWORD }}
      - name: Image
        run: docker buildx build --platform linux/amd64,linux/arm64 --tag "$IMAGE:${GITHUB_REF_NAME#v}" --push .
      - name: Chart and install.yaml, naming that image
        run: |
          sed -i "s|repository: hsm-secrets$|repository: $IMAGE|" config/chart/values.yaml
          sed -i "s|image: hsm-secrets:|image: $IMAGE:|" config/install.yaml
          helm package config/chart --destination "$RUNNER_TEMP"
          helm push "$RUNNER_TEMP"/hsm-secrets-*.tgz "$CHARTS"
      # An image and a chart can be pushed again, and a version on npm cannot. So a run that failed can be repeated.
      - name: npm package
        run: |
          test -n "$(npm view "hsm-secrets@${GITHUB_REF_NAME#v}" version 2>/dev/null)" || npm publish
      - name: The release, once all that it names is there
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" config/install.yaml --generate-notes

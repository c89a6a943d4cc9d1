# docs/releasing.md explains the repository variables and secrets that this reads.
name: Release

on:
  push:
    tags: ["v*"]

permissions: {}

# The index is append-only, so releases take turns.
concurrency:
  group: release

jobs:
  plan:
    name: List the targets
    runs-on: ubuntu-24.04
    permissions:
      contents: read
    outputs:
      matrix: ${{ steps.list.outputs.matrix }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - run: pipx install nox
      - id: list
        shell: bash
        env:
          ROUTE: ${{ vars.BUILD_ROUTE || 'container' }}
        run: nox -s release -- matrix --route "$ROUTE" | sed -n 's/^{/matrix={/p' >> "$GITHUB_OUTPUT"

  build:
    name: Build ${{ matrix.target }}
    needs: plan
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.matrix) }}
    runs-on: ${{ matrix.runner }}
    continue-on-error: ${{ matrix.experimental }}
    permissions:
      contents: read
    env:
      JETSON_WHEELS_CCACHE_DIR: /home/runner/ccache
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - run: pipx install nox
      # A tag's run reads only its own caches and the default branch's, never a pull request's.
      - uses: actions/cache/restore@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
        with:
          path: ${{ env.JETSON_WHEELS_CCACHE_DIR }}
          key: ccache-${{ matrix.target }}-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: ccache-${{ matrix.target }}-
      - name: Build, audit and run
        # Short of the job's six hours, so that the cache is still saved.
        timeout-minutes: 330
        env:
          ROUTE: ${{ matrix.route }}
          TENSORRT: ${{ matrix.tensorrt }}
        run: nox -s "build-$TARGET" -- --tensorrt "$TENSORRT" ${ROUTE:+"$ROUTE"}
      - uses: actions/cache/save@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
        if: always()
        with:
          path: ${{ env.JETSON_WHEELS_CCACHE_DIR }}
          key: ccache-${{ matrix.target }}-${{ github.run_id }}-${{ github.run_attempt }}
      - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: ${{ matrix.target }}
          path: wheelhouse
          if-no-files-found: error
      - name: Write the Jetson's check
        if: matrix.target == vars.JETSON_TARGET
        run: nox -s verify -- --target "$TARGET" --gpu --conformance --export check.pyz
      - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        if: matrix.target == vars.JETSON_TARGET
        with:
          name: check
          path: check.pyz

  jetson:
    name: Run on a Jetson
    needs: build
    if: vars.JETSON_TARGET != ''
    runs-on: [self-hosted, linux, ARM64]
    permissions:
      contents: read
    env:
      TARGET: ${{ vars.JETSON_TARGET }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: ${{ vars.JETSON_TARGET }}
          path: wheelhouse
      - name: Install, which ends with doctor
        run: |
          python3 -m venv --clear "$RUNNER_TEMP/venv"
          "$RUNNER_TEMP/venv/bin/pip" install ./helper
          "$RUNNER_TEMP/venv/bin/ort-jetson" install --index "wheelhouse/$TARGET"
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: check
      - name: Run the GPU check
        run: |
          "$RUNNER_TEMP/venv/bin/python" check.pyz --gpu

  publish:
    name: Publish
    needs: [build, jetson]
    if: >-
      !cancelled() && needs.build.result == 'success'
      && (needs.jetson.result == 'success' || needs.jetson.result == 'skipped')
    runs-on: ubuntu-24.04
    environment: release
    permissions:
      contents: write # the release, and the index's branch
      id-token: write # signs the attestations
      attestations: write # stores them
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - run: pipx install nox
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          path: wheelhouse
          merge-multiple: true
      - name: Audit, and add checksums and the SBOM
        run: nox -s release -- assemble
      - uses: actions/attest-build-provenance@a2bbfa25375fe432b6a289bc6b6cd05ecd0c4c32 # v4.1.0
        with:
          subject-checksums: dist/SHA256SUMS
      - name: Make the GitHub release
        run: gh release view "$GITHUB_REF_NAME" || gh release create "$GITHUB_REF_NAME" --verify-tag --notes "" dist/*
      - name: Add to the static index
        if: vars.INDEX_BRANCH != ''
        env:
          BRANCH: ${{ vars.INDEX_BRANCH }}
          SITE: ${{ runner.temp }}/index
        run: |
          gh auth setup-git
          git init --initial-branch "$BRANCH" "$SITE"
          git -C "$SITE" remote add origin "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY"
          if git -C "$SITE" ls-remote --exit-code --heads origin "$BRANCH"; then
            git -C "$SITE" pull origin "$BRANCH"
          fi
          nox -s index -- --out "$SITE" --files-url "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/releases/download/$GITHUB_REF_NAME"
          git -C "$SITE" add --all
          git -C "$SITE" -c user.name=release -c user.email=release@invalid commit --allow-empty -m "Add $GITHUB_REF_NAME"
          git -C "$SITE" push origin "$BRANCH"
      - name: Upload to the private index
        if: vars.TWINE_REPOSITORY_URL != ''
        env:
          TWINE_REPOSITORY_URL: ${{ vars.TWINE_REPOSITORY_URL }}
          TWINE_USERNAME: ${{ secrets.TWINE_USERNAME }}
          TWINE_PASSWORD: ${{ secrets.TWINE_PASSWORD }}
        run: nox -s publish

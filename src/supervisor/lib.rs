//! The daemon, its client, the keeper, the catalog and the pipeline.

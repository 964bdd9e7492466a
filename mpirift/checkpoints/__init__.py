"""What a checkpoint holds, and how the formats of earlier releases are brought up to date."""
